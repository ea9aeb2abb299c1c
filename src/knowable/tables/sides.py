"""The split: which rows train for which."""

import re
from collections.abc import Collection, Iterable, Iterator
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
# The order of the sides. Numbered folds come between training and validation.
_RANKS = {"train": 0, "validation": 2, "test": 3}
_FOLD_RANK = 1
_ANSWERS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
# Far more than cross-validation commonly uses. A column with more labels is likely an identifier.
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

    def _rounds(self) -> Iterable[list[int]]:
        """The positions of the sides of each round."""
        rounds: dict[int, list[int]] = {}
        for position, side in enumerate(self.sides):
            rounds.setdefault(side.round, []).append(position)
        return rounds.values()

    def evaluations(self, *, ordered: bool) -> Iterator[tuple[list[int], int]]:
        """The sides on which the score is reported, each with the sides that train for it."""
        for sides in self._rounds():
            *earlier, last = sides
            if not self.sides[last].fold:
                training = [side for side in earlier if self.sides[side].name != "validation"]
                yield training or earlier, last
                continue
            for index, held_out in enumerate(sides):
                if self.sides[held_out].fold:
                    later = [] if ordered else sides[index + 1 :]
                    yield sides[:index] + later, held_out

    def is_held_out(self, *, ordered: bool) -> str:
        """SQL for: some other side trains for this row's."""
        later = sorted(held_out for sides in self._rounds() for held_out in sides[1:])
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
    # The limit leaves room for the rows with no label, and for one label too many.
    counts = f"""SELECT side_label, COUNT(*) FROM {examples.core}
        GROUP BY side_label ORDER BY 2 DESC, 1 LIMIT {_MOST_FOLDS + 2}"""
    labels = dict(examples.engine.rows(counts))
    unplaced = labels.pop(None, 0)
    column = examples.split_column
    place = examples.table.place(column) if column else "examples.source"
    if len(labels) > _MOST_FOLDS:
        raise InputError(f"{place} has over {_MOST_FOLDS:,} labels, so it is not a split.")
    meanings = _yes_or_no(column.name, labels) if column else {}
    ranks = {label: _rank(meanings.get(label) or label, place) for label in labels}
    ranked = {label: rank for label, rank in ranks.items() if rank}
    order = sorted(set(ranked.values()))
    sides = tuple(Side(name, fold=rank == _FOLD_RANK) for rank, _, name in order)
    cases = [f"WHEN {literal(label)} THEN {order.index(rank)}" for label, rank in ranked.items()]
    side = f"CASE side_label {' '.join(cases)} END" if cases else "CAST(NULL AS INTEGER)"
    folds = [position for position, (rank, _, _) in enumerate(order) if rank == _FOLD_RANK]
    is_fold = f"side BETWEEN {folds[0]} AND {folds[-1]}" if folds else "FALSE"
    rows = f"""(
        SELECT *, 0 AS round, {is_fold} AS fold
        FROM (SELECT *, {side} AS side FROM {examples.core}) WHERE side IS NOT NULL)"""
    fault = None if sides else "no row is on any side"
    if len(sides) == 1:
        fault = f"every row in the split is in {sides[0].name}"
    excluded = tuple(labels.keys() - ranked)
    unplaced_sql = f"(SELECT COUNT(*) FROM {examples.core} WHERE side_label IS NULL)"
    return Split(sides, rows, unplaced, fault, excluded=excluded, unplaced_sql=unplaced_sql)


def _yes_or_no(name: str, labels: Collection[str]) -> dict[str, str]:
    """The sides that the values of a flag such as `is_train` stand for."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()
    words = re.findall("[a-z]+", spaced.replace("_out", "out"))
    roles = {_ROLE_OF[word] for word in words if word in _ROLE_OF}
    answers = {label: _ANSWERS.get(label.lower()) for label in labels}
    if len(roles) != 1 or None in answers.values():
        return {}
    yes = roles.pop()
    no = "test" if yes == "train" else "train"
    return {label: yes if answer else no for label, answer in answers.items()}


def is_side(label: str) -> bool:
    try:
        _rank(label, "")
    except InputError:
        return False
    return True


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
