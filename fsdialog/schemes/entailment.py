"""The communicative functions that a function implies, by a scheme's hierarchy and entailments.

Bunt (2011), "Multifunctionality in Dialogue".
"""

from fsdialog.schemes.model import Scheme

Function = tuple[str | None, str]  # (dimension, act)


def find_implied_functions(scheme: Scheme, function: Function) -> list[set[Function]]:
    """Return the functions that `function` implies in `scheme`, in three groups.

    The groups are: entailed in other dimensions, inherited, and entailed in the same dimension.
    Entailment is transitive, and an act inherits the entailments of its ancestors.
    """
    dimension, act = function
    entailed: set[Function] = set()
    stack = [function]
    while stack:
        source_dimension, source_act = stack.pop()
        lineage = {source_act, *scheme.list_ancestors(source_act)}
        targets = {
            (entailment.dimension or source_dimension, entailment.entails)
            for entailment in scheme.entailments
            if lineage.intersection(entailment.acts)
        }
        stack += targets - entailed
        entailed |= targets
    same_dimension = {target for target in entailed if target[0] == dimension}
    inherited = {(dimension, name) for name in scheme.list_ancestors(act) if name in scheme.acts}
    return [entailed - same_dimension, inherited, same_dimension]
