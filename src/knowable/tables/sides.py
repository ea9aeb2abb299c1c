"""The split: which rows train for which."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from knowable.engines import literal
from knowable.errors import InputError
from knowable.tables.examples import Examples

_SPELLINGS = {
    "train": "train training trn tr learn learning development derivation -1",
    "validation": "validation valid val validate dev tuning tune calibration",
    "test": "test testing tst te holdout heldout eval evaluation",
    "excluded": "excluded exclude",
}
_ROLE_OF = {word: role for role, words in _SPELLINGS.items() for word in words.split()}
_FOLD_RANK, _RANKS = 1, {"train": 0, "validation": 2, "test": 3}
_ANSWERS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_MOST_FOLDS = 1000


@dataclass(frozen=True)
class Side:
    name: str
    round: int = 0
    """Sides are compared only within a round. A splitter yields one round for each fold."""
    fold: bool = False


@dataclass(frozen=True)
class Split:
    sides: tuple[Side, ...]
    """Within a round, each side trains for those after it."""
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

    def pairs(self) -> Iterator[tuple[int, int]]:
        """Each training side with each side that it trains for."""
        rounds: dict[int, list[int]] = {}
        for held_out, side in enumerate(self.sides):
            earlier = rounds.setdefault(side.round, [])
            yield from ((training, held_out) for training in earlier)
            earlier.append(held_out)

    def evaluations(self, *, ordered: bool) -> Iterator[tuple[list[int], int]]:
        """The sides on which the score is reported, each with the sides that train for it."""
        rounds: dict[int, list[int]] = {}
        for position, side in enumerate(self.sides):
            rounds.setdefault(side.round, []).append(position)
        for *earlier, last in rounds.values():
            if not self.sides[last].fold:
                yield [at for at in earlier if self.sides[at].name != "validation"] or earlier, last
                continue
            for held_out in (at for at in (*earlier, last) if self.sides[at].fold):
                yield (
                    [
                        at
                        for at in (*earlier, last)
                        if at < held_out or (at > held_out and not ordered)
                    ],
                    held_out,
                )

    def is_held_out(self, *, ordered: bool) -> str:
        """SQL for: some other side trains for this row's."""
        later = sorted({held_out for _, held_out in self.pairs()})
        after_another = f"side IN ({', '.join(map(str, later))})" if later else "FALSE"
        several_folds = sum(side.fold for side in self.sides) > 1
        return f"({after_another} OR fold)" if several_folds and not ordered else after_another

    def held_out_rows(self, unit: str, rows: str | None = None, *, ordered: bool) -> str:
        """The rows that share `unit` with a side that trains for them.

        Unless the folds are `ordered` in time, a fold also trains on the folds after it.
        """
        window = f"OVER (PARTITION BY round, {unit})"
        shared = "side > first_side" + ("" if ordered else " OR (fold AND side < last_fold)")
        return f"""(
            SELECT * FROM (
                SELECT *, MIN(side) {window} AS first_side,
                    MAX(CASE WHEN fold THEN side END) {window} AS last_fold
                FROM {rows or self.rows} WHERE {unit} IS NOT NULL)
            WHERE {shared})"""


def split_from_labels(examples: Examples) -> Split:
    labels = dict(
        examples.engine.rows(f"""
            SELECT side_label, COUNT(*) FROM {examples.core}
            GROUP BY side_label ORDER BY 2 DESC, 1 LIMIT {_MOST_FOLDS + 2}""")
    )
    unplaced = labels.pop(None, 0)
    column = examples.split_column
    place = examples.table.place(column) if column else "examples.source"
    if len(labels) > _MOST_FOLDS:
        raise InputError(f"{place} has over {_MOST_FOLDS:,} labels, so it is not a split.")
    meanings = _yes_or_no(column.name, labels) if column else {}
    ranked = {
        label: rank for label in labels if (rank := _rank(meanings.get(label) or label, place))
    }
    order = sorted(set(ranked.values()))
    sides = tuple(Side(name, fold=rank == _FOLD_RANK) for rank, _, name in order)
    cases = [f"WHEN {literal(label)} THEN {order.index(rank)}" for label, rank in ranked.items()]
    side = f"CASE side_label {' '.join(cases)} END" if cases else "CAST(NULL AS INTEGER)"
    rows = f"""(
        SELECT *, 0 AS round, {_is_fold(sides)} AS fold
        FROM (SELECT *, {side} AS side FROM {examples.core}) WHERE side IS NOT NULL)"""
    fault = f"every row in the split is in {sides[0].name}" if sides else "no row is on any side"
    return Split(
        sides,
        rows,
        unplaced,
        fault if len(sides) < 2 else None,
        excluded=tuple(labels.keys() - ranked),
        unplaced_sql=f"(SELECT COUNT(*) FROM {examples.core} WHERE side_label IS NULL)",
    )


def _yes_or_no(name: str, labels: Collection[str]) -> dict[str, str]:
    """The sides that the values of a flag such as `is_train` stand for."""
    words = re.findall(
        "[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower().replace("_out", "out")
    )
    roles = {_ROLE_OF[word] for word in words if word in _ROLE_OF}
    answers = {label: _ANSWERS.get(label.lower()) for label in labels}
    if len(roles) != 1 or None in answers.values():
        return {}
    yes, no = (role := roles.pop()), "test" if role == "train" else "train"
    return {label: yes if answer else no for label, answer in answers.items()}


def is_side(label: str) -> bool:
    try:
        _rank(label, "")
    except InputError:
        return False
    return True


def _is_fold(sides: Sequence[Side]) -> str:
    folds = [position for position, side in enumerate(sides) if side.fold]
    return f"side BETWEEN {folds[0]} AND {folds[-1]}" if folds else "FALSE"


def _rank(label: str, place: str) -> tuple[int, int, str] | None:
    """The label's place in the order of sides, and its usual name. None for excluded rows."""
    word = label if label == "-1" else re.sub(r"[\s_-]+", "", label.casefold()).removesuffix("set")
    if role := _ROLE_OF.get(word):
        return (_RANKS[role], 0, role) if role in _RANKS else None
    if fold := re.fullmatch(r"(?:fold|cv|k)?([0-9]{1,9})", word):
        return _FOLD_RANK, int(fold[1]), f"fold {int(fold[1])}"
    raise InputError(
        f"{place}: {label!r} is not a side of a split. "
        "Use train, validation, test, excluded, or fold numbers."
    )
