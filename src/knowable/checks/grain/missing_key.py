from collections.abc import Iterator

from knowable.checks.needs import ENTITY
from knowable.checks.offenders import usual_counts
from knowable.checks.registry import check, skipped
from knowable.checks.wording import SAMPLE_ROWS, part_of
from knowable.engines import literal
from knowable.findings import Evidence, Finding, Name, Text, Verdict
from knowable.tables import Data


@check("missing-key", family="grain")
def missing_key(data: Data) -> Iterator[Finding]:
    """Rows have no entity, group, key, time or split label.

    A row that lacks one of these values cannot be compared with the others. It may be a second
    visit of someone in the training set, or it may come from any date. The row is counted as
    unchecked, both here and in each check that needed the value. If you waive this check, the
    waiver covers those checks too.

    Fill in the values, or give the rows the split label `excluded`.
    """
    examples, engine = data.examples, data.engine
    required = {column.name: sql for column, sql in examples.key_sql.items()}
    required |= {unit.name: unit.sql for unit in examples.units}
    if examples.time_column:
        required[examples.time_column.name] = "moment"
    if examples.split_column:
        required[examples.split_column.name] = "side_label"
    if not required:
        yield skipped(ENTITY)
        return
    incomplete = " OR ".join(f"{sql} IS NULL" for sql in required.values())
    excluded = ", ".join(map(literal, ("", *(data.split.excluded if data.split else ()))))
    lacking = f"FROM {examples.core} WHERE ({incomplete}) AND COALESCE(side_label, '?') NOT IN ({excluded})"
    each = ", ".join(f"COUNT(*) - COUNT({sql})" for sql in required.values())
    rows, entities, *gaps = engine.row(f"SELECT COUNT(*), COUNT(DISTINCT entity), {each} {lacking}")
    counts = usual_counts(examples.count, rows, entities, rows, examples.count)
    if not rows:
        present = tuple(map(Name, required))
        says = Text("{columns} {columns:is|are} present on every row.", columns=present)
        yield Finding(Verdict.CLEAR, says, counts=counts)
        return
    missing = {column: gap for column, gap in zip(required, gaps, strict=True) if gap}
    is_null = ", ".join(f"{required[column]} IS NULL" for column in missing)
    first = engine.rows(f"SELECT row_no, {is_null} {lacking} ORDER BY row_no LIMIT {SAMPLE_ROWS}")
    sample = [
        [row, tuple(Name(column) for column, absent in zip(missing, flags, strict=True) if absent)]
        for row, *flags in first
    ]
    template = "{column} is missing on {n}"
    reasons = tuple(Text(template, column=Name(column), n=n) for column, n in missing.items())
    share = part_of(rows, examples.count, "row")
    yield Finding(
        Verdict.UNCHECKED,
        Text("{rows} cannot be placed: {gaps}.", rows=share, gaps=reasons),
        Text("Fill in the values, or drop these rows from the study."),
        columns=tuple(missing),
        counts=counts,
        evidence=(Evidence("First such rows", ["row", "lacks"], sample),),
        tables={"rows": lambda: examples.fetch(f"SELECT row_no {lacking}")},
    )
