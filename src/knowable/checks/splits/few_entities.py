from collections.abc import Iterator

from knowable.checks.needs import SPLIT, UNIT
from knowable.checks.registry import check
from knowable.checks.splits._claims import entities_may_recur, partly_compared, split_fault
from knowable.checks.splits._overlap import units_kept_apart
from knowable.findings import Figure, Finding, Name, Text, Verdict
from knowable.tables import Data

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
    """The test rows come from too few entities for the precision that their number suggests.

    A thousand slices from eight patients are nearer to eight observations than to a thousand, and
    an interval over rows is then several times too narrow. The check is raised for fewer than 30
    entities or groups with at least three rows each. Folds count together, since their scores are
    pooled. It does not apply to the entity under `later-times`.

    Take intervals from `knowable score`, and cross-validate so that every entity is tested.
    """
    split, examples = data.split, data.examples
    assert split
    units = units_kept_apart(data)
    if fault := split_fault(data):
        yield fault
        return
    if not units:
        yield entities_may_recur()
        return
    sides = ", ".join(str(held_out) for _, held_out in split.evaluations(ordered=False))
    tested = f"FROM {split.rows} WHERE side IN ({sides})"
    unit_counts = ", ".join(f"COUNT(DISTINCT {unit.sql})" for unit in units)
    rows, *counts = data.engine.row(f"SELECT COUNT(DISTINCT row_no), {unit_counts} {tested}")
    count, unit = min(zip(counts, units, strict=True), key=lambda pair: pair[0])
    says = f"The {{rows:test row}} {{rows:comes|come}} from {{n:{unit.role}}} ({{column}})."
    values = {"rows": rows, "n": count, "column": Name(unit.name)}
    if not 0 < count < _ENOUGH or rows < max(_ENOUGH, _ROWS_EACH * count):
        compared = rows if count else 0
        yield partly_compared(Text(says, **values), {"compared": compared, "units": count})
        return
    says += " An interval over rows may be up to {times} times too narrow."
    yield Finding(
        Verdict.SUSPECT,
        Text(says, **values, times=Figure((rows / count) ** 0.5, 1)),
        Text("Take the interval from knowable score, and cross-validate so that more are tested."),
        counts={"compared": rows, "rows": rows, "entities": count, "units": count},
        tables={"rows": lambda: examples.fetch(f"SELECT row_no {tested}")},
    )
