"""The split: which rows train for which."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from knowable.engines import literal
from knowable.errors import InputError
from knowable.tables.examples import Examples
from knowable.tables.side_labels import Meaning, Role, meanings, not_a_side, side_name

MOST_FOLDS = 1000
"""Far more than cross-validation commonly uses. A column with more labels is likely an identifier."""


@dataclass(frozen=True)
class Side:
    name: str
    """For an external set, this is the user's text."""
    round: int = 0
    """Sides are compared only within a round. A splitter yields one round for each fold."""
    fold: bool = False
    external: bool = False
    """Whether it is a test set beside the internal one."""

    @property
    def only_tests(self) -> bool:
        """Whether it trains for nothing, whatever comes after it."""
        return self.external or self.name == "test"


@dataclass(frozen=True)
class Split:
    sides: tuple[Side, ...]
    """Within a round, each side trains for those after it. Those that only test come last."""
    rows: str
    """`Examples.core` with `round`, `side` (a position in `sides`) and `fold`; no excluded rows."""
    unplaced: int = 0
    """Rows with no label."""
    fault: str | None = None
    """Why the sides cannot all be compared."""
    reuses_rows: bool = False
    excluded: tuple[str, ...] = ()
    """The labels of the rows that are on no side by choice."""
    unplaced_sql: str = "0"
    """SQL that counts the rows with no label."""

    @cached_property
    def _rounds(self) -> dict[int, list[int]]:
        """The positions of the sides of each round."""
        rounds: dict[int, list[int]] = {}
        for position, side in enumerate(self.sides):
            rounds.setdefault(side.round, []).append(position)
        return rounds

    @cached_property
    def external(self) -> list[int]:
        """The positions of the external sets."""
        return [position for position, side in enumerate(self.sides) if side.external]

    def training_sides(self, held_out: int, *, ordered: bool) -> list[int]:
        """All sides that the side `held_out` is held against, a validation side among them.

        Unless the folds are `ordered` in time, a fold also trains on the folds after it.
        """
        both_ways = self.sides[held_out].fold and not ordered
        return [
            other
            for other in self._rounds[self.sides[held_out].round]
            if not self.sides[other].only_tests
            and (other < held_out or (other > held_out and both_ways and self.sides[other].fold))
        ]

    def fitted_sides(self, held_out: int, *, ordered: bool) -> list[int]:
        """The `training_sides` that a model is fitted on: a validation side only if there is no other."""
        training = self.training_sides(held_out, ordered=ordered)
        return [side for side in training if self.sides[side].name != "validation"] or training

    def evaluations(self, *, ordered: bool) -> Iterator[tuple[list[int], int]]:
        """The sides on which a score is reported, each with its `fitted_sides`."""
        for scored in self.test_sets().values():
            for held_out in scored:
                yield self.fitted_sides(held_out, ordered=ordered), held_out

    def test_sets(self) -> dict[str, list[int]]:
        """The sides behind each score, by its name: the internal one, and then each external set.

        The internal score is the last side's, or else that of all folds, pooled.
        """
        internal = []
        for sides in self._rounds.values():
            own = [side for side in sides if not self.sides[side].external]
            # With one side beside the external sets, that is for training, unless it is called test.
            if self.external and len(own) < 2 and not (own and self.sides[own[0]].only_tests):
                continue
            folds = [side for side in own if self.sides[side].fold]
            internal += folds if self.sides[own[-1]].fold else own[-1:]
        sets = {self.sides[side].name: [side] for side in self.external}
        if not internal:
            return sets
        return {"folds" if internal[1:] else self.sides[internal[0]].name: internal, **sets}

    def trains(self, side: str = "side") -> str:
        """SQL for: the side at the position `side` trains for any that come after it."""
        return f"({side} < {sum(not one.only_tests for one in self.sides)})"

    def is_held_out(self, *, ordered: bool) -> str:
        """SQL for: some other side trains for this row's."""
        later = sorted(held_out for sides in self._rounds.values() for held_out in sides[1:])
        after_another = f"side IN ({', '.join(map(str, later))})" if later else "FALSE"
        several_folds = sum(side.fold for side in self.sides) > 1
        return f"({after_another} OR fold)" if several_folds and not ordered else after_another

    def held_out_rows(self, unit: str, rows: str | None = None, *, ordered: bool) -> str:
        """The rows that share `unit` with one of their `training_sides`."""
        window = f"OVER (PARTITION BY round, {unit})"
        shared = f"(side > first_side AND {self.trains('first_side')})"
        if not ordered:
            shared += " OR (fold AND side < last_fold)"
        return f"""(
            SELECT * FROM (
                SELECT *, MIN(side) {window} AS first_side,
                    MAX(CASE WHEN fold THEN side END) {window} AS last_fold
                FROM {rows or self.rows} WHERE {unit} IS NOT NULL)
            WHERE {shared})"""


def split_from_labels(examples: Examples) -> Split:
    labels, unplaced = _labels(examples)
    column = examples.split_column
    place = examples.table.place(column) if column else "examples.source"
    if len(labels) > MOST_FOLDS:
        raise InputError(f"{place} has over {MOST_FOLDS:,} labels, so it is not a split.")
    placed: dict[str, Meaning] = {}
    for label, meaning in labels.items():
        if meaning is None:
            raise not_a_side(label, place)
        if meaning.role is not Role.EXCLUDED:
            placed[label] = meaning
    names = _names(placed)
    order = sorted(names)
    sides = tuple(
        Side(names[one], fold=one.role is Role.FOLD, external=one.role is Role.EXTERNAL)
        for one in order
    )
    cases = [f"WHEN {literal(label)} THEN {order.index(one)}" for label, one in placed.items()]
    side = f"CASE side_label {' '.join(cases)} END" if cases else "CAST(NULL AS INTEGER)"
    folds = [position for position, one in enumerate(sides) if one.fold]
    is_fold = f"side BETWEEN {folds[0]} AND {folds[-1]}" if folds else "FALSE"
    rows = f"""(
        SELECT *, 0 AS round, {is_fold} AS fold
        FROM (SELECT *, {side} AS side FROM {examples.core}) WHERE side IS NOT NULL)"""
    excluded = tuple(label for label in labels if label not in placed)
    unplaced_sql = f"(SELECT COUNT(*) FROM {examples.core} WHERE side_label IS NULL)"
    return Split(sides, rows, unplaced, _fault(sides), excluded=excluded, unplaced_sql=unplaced_sql)


def external_sets(examples: Examples) -> dict[str, str]:
    """The name of the external set for each label that is one, whatever the other labels are."""
    if not examples.has_split:
        return {}
    labels = _labels(examples)[0]
    external = {label: one for label, one in labels.items() if one and one.role is Role.EXTERNAL}
    names = _names(external)
    return {label: names[one] for label, one in sorted(external.items(), key=lambda pair: pair[1])}


def _labels(examples: Examples) -> tuple[dict[str, Meaning | None], int]:
    """The labels with their meanings, the commonest first, and how many rows have no label."""
    # The limit leaves room for the rows with no label, and for one label too many.
    query = f"""SELECT side_label, COUNT(*) FROM {examples.core}
        GROUP BY side_label ORDER BY 2 DESC, 1 LIMIT {MOST_FOLDS + 2}"""
    counts = dict(examples.engine.rows(query))
    unplaced = counts.pop(None, 0)
    column = examples.split_column
    return meanings(counts, column.name if column else None), unplaced


def _names(labels: dict[str, Meaning]) -> dict[Meaning, str]:
    """Where a side has several spellings, the first names it."""
    return {meaning: side_name(meaning, label) for label, meaning in reversed(labels.items())}


def _fault(sides: tuple[Side, ...]) -> str | None:
    if not sides:
        return "no row is on any side"
    if len(sides) == 1 and not sides[0].external:
        return f"every row in the split is in {sides[0].name}"
    return "every side is a test set, and none trains" if sides[0].only_tests else None
