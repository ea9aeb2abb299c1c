from collections.abc import Iterator
from dataclasses import dataclass

from knowable.checks.needs import ENTITY, SPLIT, UNIT
from knowable.checks.registry import check, skipped
from knowable.checks.splits._claims import entities_may_recur, partly_compared, split_fault
from knowable.checks.splits._overlap import is_on, units_kept_apart
from knowable.findings import Figure, Finding, Name, Text, Verdict, sentences
from knowable.study import Claim
from knowable.tables import Data
from knowable.tables.examples import Unit

# The usual rule of thumb for a sample that is large enough for a normal interval.
_ENOUGH = 30
# An interval over rows is too narrow by up to the square root of the rows for each entity. With
# fewer than three, that is well under a factor of two.
_ROWS_EACH = 3


# The price's intervals count entities, so few of them only make it less precise.
@check(
    "few-entities",
    SPLIT,
    UNIT,
    family="splits",
    proves=False,
    leakage="sampling",
    excused_in_price=lambda _: True,
)
def few_entities(data: Data) -> Iterator[Finding]:
    """The test rows come from so few entities that the score is less precise than it looks.

    A thousand slices from eight patients are nearer to eight observations than to a thousand. A
    confidence interval that treats the rows as independent is then several times too narrow.

    The check raises a suspect if a test set of 30 rows or more comes from fewer than 30 entities or
    groups, with at least three rows each on average. Folds are counted together, since their scores
    are pooled. Each external test set is counted by itself. Under the claim `later-times`, the
    check does not apply to the entity.

    Take intervals from `knowable score`, and cross-validate so that every entity is tested.
    """
    assert data.split
    units = units_kept_apart(data)
    if fault := split_fault(data):
        yield fault
        return
    if not units:
        sites_only = data.study.claim is Claim.NEW_SITES
        yield skipped(ENTITY) if sites_only else entities_may_recur()
        return
    sets = [_measure(data, name, sides, units) for name, sides in data.split.test_sets().items()]
    small = [test_set for test_set in sets if test_set.is_too_small]
    compared = sum(test_set.rows for test_set in sets if test_set.units)
    if not small:
        counts = {"compared": compared, "units": min(test_set.units for test_set in sets)}
        yield partly_compared(sentences(*(test_set.says for test_set in sets)), counts)
        return
    narrow = "An interval over rows may be up to {times} times too narrow."
    times = max(test_set.rows / test_set.units for test_set in small) ** 0.5
    rows = sum(test_set.rows for test_set in small)
    count = sum(test_set.units for test_set in small)
    tested = _rows_on(data, [side for test_set in small for side in test_set.sides])
    yield Finding(
        Verdict.SUSPECT,
        sentences(*(test_set.says for test_set in small), Text(narrow, times=Figure(times, 1))),
        Text("Take the interval from knowable score, and cross-validate so that more are tested."),
        counts={"compared": compared, "rows": rows, "entities": count, "units": count},
        tables={"rows": lambda: data.examples.fetch(f"SELECT row_no {tested}")},
    )


@dataclass(frozen=True)
class _TestSet:
    sides: list[int]
    rows: int
    units: int
    """Of the kind of which it has fewest."""
    says: Text

    @property
    def is_too_small(self) -> bool:
        return 0 < self.units < _ENOUGH and self.rows >= max(_ENOUGH, _ROWS_EACH * self.units)


def _measure(data: Data, name: str, sides: list[int], units: list[Unit]) -> _TestSet:
    assert data.split
    each = ", ".join(f"COUNT(DISTINCT {unit.sql})" for unit in units)
    rows, *counts = data.engine.row(
        f"SELECT COUNT(DISTINCT row_no), {each} {_rows_on(data, sides)}"
    )
    count, unit = min(zip(counts, units, strict=True), key=lambda pair: pair[0])
    whose = "The {rows:row} of {name}" if data.split.external else "The {rows:test row}"
    says = f"{whose} {{rows:comes|come}} from {{n:{unit.role}}} ({{column}})."
    called = "the folds" if sides[1:] else Name(name)
    return _TestSet(
        sides, rows, count, Text(says, rows=rows, name=called, n=count, column=Name(unit.name))
    )


def _rows_on(data: Data, sides: list[int]) -> str:
    assert data.split
    return f"FROM {data.split.rows} WHERE {is_on(sides)}"
