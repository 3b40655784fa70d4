import ast
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_imports_follow_documented_layer_order():
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    order = re.findall(r"`(\w+)`", "".join(re.findall(r"^\| (`[^|]*)", page, re.MULTILINE)))
    violations = []
    for path in (ROOT / "fsdialog").rglob("*.py"):
        package = path.relative_to(ROOT).parts[1].removesuffix(".py")
        if package in ("__init__", "__main__", "corpora"):
            continue
        allowed_packages = order[: order.index(package) + 1]
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            module = node.module if isinstance(node, ast.ImportFrom) else ""
            if module.startswith("fsdialog.") and module.split(".")[1] not in allowed_packages:
                violations.append((path.name, module))
    assert not violations


def test_help_does_not_import_numpy_msgspec_or_rich():
    command = [sys.executable, "-X", "importtime", "-m", "fsdialog", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "click" in imports and not re.search(r"\| +(numpy|msgspec|rich)\b", imports)
