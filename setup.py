"""Compiles each ext/NAME.pyx into fsdialog._ext.NAME.

FSDIALOG_CHECKED=1 builds the kernels with bounds checks, and with line numbers for a sanitizer.
"""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

CHECKED = os.environ.get("FSDIALOG_CHECKED") == "1"
if sys.platform == "win32":
    FLAGS = ["/O2", "/std:c11"]  # simd.h uses _Pragma.
else:
    LEVEL = ["-O1", "-g1"] if CHECKED else ["-O3", "-g0"]
    FLAGS = [*LEVEL, "-fno-math-errno", "-fno-trapping-math", "-fopenmp-simd"]

kernels = [
    Extension(
        f"fsdialog._ext.{source.stem}",
        [source.as_posix()],
        include_dirs=["ext"],
        depends=["ext/simd.h"],
        extra_compile_args=FLAGS,
    )
    for source in sorted(Path("ext").glob("*.pyx"))
]

setup(
    packages=[*find_packages(include=["fsdialog", "fsdialog.*"]), "fsdialog.corpora"],
    include_package_data=False,
    package_dir={"fsdialog.corpora": "corpora"},
    package_data={
        "": ["*.pyi", "py.typed"],
        "fsdialog.corpora": ["*.md", "*/*", "*/*/*"],
        "fsdialog.review": ["static/*"],
    },
    ext_modules=cythonize(
        kernels,
        build_dir="build/checked" if CHECKED else "build/release",
        include_path=["ext"],
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
        },
    ),
    # File times do not show a change of flags, so without `force` one kind of build would keep
    # the modules of another.
    options={"build_ext": {"force": True, "parallel": os.cpu_count()}},
)
