"""Migration of a stored model tree to the current format version.

- To rename a field, keep its key with `msgspec.field(name=...)`. No migration is needed.
- To add a field, append an `AddedField` to `ADDED_FIELDS`, with the format that follows the last
  released one. An earlier release would ignore the field, so it has to reject the file.
- Any other change needs a new step in `migrate_tree`.

tests/release fails if a stored key or type changes in any other way.
"""

from typing import Any, NamedTuple, get_origin

from msgspec import inspect

from fsdialog.modelfile.components import require


class AddedField(NamedTuple):
    """A stored field that is absent from files whose format version is below `format`.

    `component` is the declaring class, as `module.Class`. `value` is the JSON value that preserves
    the behaviour of those files.
    """

    format: int
    component: str
    key: str
    value: Any

    def applies_to(self, cls: type) -> bool:
        bases = (get_origin(cls) or cls).__mro__
        return any(f"{base.__module__}.{base.__name__}" == self.component for base in bases)


ADDED_FIELDS: list[AddedField] = [
    AddedField(2, "fsdialog.labelling.labeller.Labeller", "support", None),
    AddedField(2, "fsdialog.text.categories.Category", "header_cases", []),
    AddedField(2, "fsdialog.generation.generator.Generator", "has_invented_contacts", False),
    AddedField(2, "fsdialog.generation.mgti.MgtiGenerator", "placeholders", []),
    AddedField(2, "fsdialog.slot_filling.tagger.ValueTagger", "has_inferred_cases", False),
]

FORMAT = max((field.format for field in ADDED_FIELDS), default=1)


def migrate_tree(tree: Any, node: inspect.Type, stored_format: int) -> None:
    """Update the decoded JSON `tree`, of type `node`, in place from `stored_format` to FORMAT.

    Raises ValueError if a key is missing, which msgspec would replace by its default. Values of
    the wrong type are left for msgspec to report.
    """
    children: list[tuple[Any, inspect.Type]] = []
    match node, tree:
        case inspect.StructType(), dict():
            for added in ADDED_FIELDS:
                if stored_format < added.format and added.applies_to(node.cls):
                    require(
                        added.key not in tree,
                        f"the key {added.key!r} is invalid in format version {stored_format}",
                    )
                    tree[added.key] = added.value
            omits_defaults = (get_origin(node.cls) or node.cls).__struct_config__.omit_defaults
            for field in node.fields:
                key = field.encode_name
                require(
                    key in tree or omits_defaults, f"the key {key!r} is missing from the model tree"
                )
                children.append((tree.get(key), field.type))
        case inspect.UnionType(), _:
            children = [(tree, member) for member in node.types]
        case inspect.CollectionType(), [dict(), *_]:
            children = [(item, node.item_type) for item in tree]
        case inspect.DictType(), dict():
            children = [(value, node.value_type) for value in tree.values()]
    for child, child_node in children:
        migrate_tree(child, child_node, stored_format)
