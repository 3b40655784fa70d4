"""An annotation scheme, whose fields are the keys of a scheme file (docs/schemes.md)."""

from collections.abc import Collection, Iterable, Iterator

from msgspec import field
from msgspec.structs import replace

from fsdialog.caching import cached_property
from fsdialog.corpus.model import NIL
from fsdialog.modelfile import ModelComponent, require
from fsdialog.schemes.names import suggest_name
from fsdialog.schemes.rules import Names, Rule


class GameDefinition(ModelComponent, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A type of dialogue game, defined by the acts of each move (docs/structure.md).

    An empty `answer` accepts any act. A `late_answer` act counts even after the timeout. `nests`
    lists the game types that may open inside this one; None allows all.
    """

    description: str = ""
    open: Names
    answer: Names = ()
    late_answer: Names = ()
    acknowledge: Names = ()
    or_clause: Names = ()
    hold: Names = ()
    close: Names = ()
    nests: Names | None = None
    needs_answer: bool = True


class GameSettings(ModelComponent, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """The game types by name (`kinds`), and the acts that the parser skips (`ignore`)."""

    ignore: Names = ()
    patience: int = 1  # The timeout of an unanswered game, in unrelated segments.
    kinds: dict[str, GameDefinition] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require(self.patience >= 0, f"[games] patience must be 0 or more, not {self.patience}")


class Dimension(ModelComponent, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """An independently segmented annotation layer. Empty `functions` allows every act."""

    description: str = ""
    functions: Names = ()


class Entailment(ModelComponent, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A rule that each of `acts` entails the act `entails`, in `dimension` (default: the same)."""

    acts: Names
    entails: str
    dimension: str | None = None


class Scheme(ModelComponent, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """An annotation scheme: label inventories and their constraints. See `load_scheme`.

    Parameters
    ----------
    name, description : str, optional
        The name shown in reports, and a free-text description.
    acts, frames, cases : dict of str to str
        The names at each label level, with their descriptions. Only `acts` is required.
    costly_cases : tuple of str, optional
        The cases for which the dialogue manager uses stricter confirmation thresholds.
    frame_cases : dict of str to tuple of str, optional
        The cases that fill each frame. The default is the case with the frame's name.
    hierarchy : dict of str to tuple of str, optional
        The children of each parent. A parent that is not an act is a group. In any list of acts,
        a group stands for all of its descendant acts.
    rules : tuple of Rule, optional
        Constraints on labels and on their positions in a turn.
    games : GameSettings, optional
        The dialogue games.
    dimensions : dict of str to Dimension, optional
        The dimensions of functional segments.
    entailments : tuple of Entailment, optional
        The acts that other acts entail.
    """

    name: str = ""
    description: str = ""
    acts: dict[str, str]
    frames: dict[str, str] = field(default_factory=dict)
    cases: dict[str, str] = field(default_factory=dict)
    costly_cases: Names = ()
    frame_cases: dict[str, Names] = field(default_factory=dict)
    hierarchy: dict[str, Names] = field(default_factory=dict)
    rules: tuple[Rule, ...] = ()
    games: GameSettings = field(default_factory=GameSettings)
    dimensions: dict[str, Dimension] = field(default_factory=dict)
    entailments: tuple[Entailment, ...] = ()

    def __post_init__(self) -> None:
        require(self.acts, "[acts] is empty; list at least one act")
        for name in (*self.acts, *self.frames, *self.cases):
            require(
                name and name == name.strip(), f"the name {name!r} is empty or padded with spaces"
            )
        for name in (*self.frames, *self.cases):
            require(
                name.casefold() != NIL.casefold(),
                f"{name!r} is reserved for the empty value; remove it",
            )
        for location, names, table, choices in self._list_references():
            for name in names:
                if name not in choices:
                    remedy = suggest_name(name, choices, f"add it to [{table}]")
                    raise ValueError(
                        f"{location} names {name!r}, which is not in [{table}]; {remedy}"
                    )
        for name in self.parents:
            self.list_ancestors(name)

    def __repr__(self) -> str:
        sizes = f"{len(self.acts)} acts, {len(self.frames)} frames, {len(self.cases)} cases"
        return f"<fsdialog scheme {self.name}: {sizes}>"

    @cached_property
    def parents(self) -> dict[str, str]:
        """The parent of each act or group that has one."""
        parents: dict[str, str] = {}
        for parent, children in self.hierarchy.items():
            for child in children:
                first_parent = parents.setdefault(child, parent)
                require(
                    first_parent == parent,
                    f"[hierarchy] lists {child!r} under {first_parent!r} and {parent!r}; "
                    "remove it from one parent",
                )
        return parents

    def list_ancestors(self, name: str) -> list[str]:
        """Return the ancestor acts and groups of `name` in the hierarchy, parent first."""
        lineage = [name]
        while (parent := self.parents.get(lineage[-1])) is not None:
            require(
                parent not in lineage,
                f"[hierarchy] makes {parent!r} its own ancestor; remove the cycle",
            )
            lineage.append(parent)
        return lineage[1:]

    def expand_groups(self, names: Iterable[str]) -> frozenset[str]:
        """Return the acts in `names`, with each group replaced by its descendant acts."""
        name_set = set(names)
        groups = name_set - self.acts.keys()
        return frozenset(
            act
            for act in self.acts
            if act in name_set or groups.intersection(self.list_ancestors(act))
        )

    def get_rules(self, act: str) -> list[Rule]:
        """Return the rules that have a condition and apply to `act`."""
        return self._rules_by_act.get(act, [])

    @cached_property
    def _rules_by_act(self) -> dict[str, list[Rule]]:
        by_act: dict[str, list[Rule]] = {}
        for rule in self.named_rules:
            for act in self.expand_groups(rule.acts or self.acts) if rule.is_checked else ():
                by_act.setdefault(act, []).append(rule)
        return by_act

    @cached_property
    def named_rules(self) -> list[Rule]:
        """The rules, with the 1-based position as the name of each unnamed rule."""
        return [replace(rule, name=rule.name or str(n)) for n, rule in enumerate(self.rules, 1)]

    def get_frame_cases(self, frame: str) -> Names:
        """Return the cases that fill `frame`: by default, the case with the same name."""
        return self.frame_cases.get(frame, (frame,) if frame in self.cases else ())

    def list_functions(self, dimension: str) -> frozenset[str]:
        """Return the acts that are allowed in `dimension`."""
        return self.expand_groups(self.dimensions[dimension].functions or self.acts)

    def _list_references(self) -> Iterator[tuple[str, Iterable[str], str, Collection[str]]]:
        """Yield (location, referenced names, defining table, defined names) for validation."""
        acts = self.acts | dict.fromkeys(self.hierarchy, "")
        yield "costly_cases", self.costly_cases, "cases", self.cases
        yield "[frame_cases]", self.frame_cases, "frames", self.frames
        for cases in self.frame_cases.values():
            yield "[frame_cases]", cases, "cases", self.cases
        yield "[hierarchy]", self.parents, "acts", acts
        for rule in self.named_rules:
            location = f"rule {rule.name}"
            yield location, rule.acts, "acts", acts
            if isinstance(rule.frames, tuple):
                yield location, rule.frames, "frames", self.frames
            if isinstance(rule.cases, tuple):
                yield location, rule.cases, "cases", self.cases
        yield "[games]", self.games.ignore, "acts", acts
        for game_type, game in self.games.kinds.items():
            moves = game.open + game.answer + game.acknowledge + game.or_clause + game.close
            yield f"the game {game_type!r}", moves + game.hold + game.late_answer, "acts", acts
            yield f"the game {game_type!r}", game.nests or (), "games.kinds", self.games.kinds
        for name, dimension in self.dimensions.items():
            yield f"the dimension {name!r}", dimension.functions, "acts", acts
        for entailment in self.entailments:
            yield "an entailment", entailment.acts, "acts", acts
            yield "an entailment", [entailment.entails], "acts", self.acts
            if entailment.dimension is not None:
                yield "an entailment", [entailment.dimension], "dimensions", self.dimensions
