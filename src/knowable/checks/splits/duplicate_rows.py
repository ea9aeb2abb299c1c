from collections.abc import Iterator

from knowable.checks.needs import SPLIT
from knowable.checks.registry import Need, check
from knowable.checks.splits._claims import partly_compared, unsplit
from knowable.checks.splits._contents import Contents, hash_contents, serial_columns
from knowable.checks.wording import SAMPLE_ROWS, named
from knowable.findings import Evidence, Figure, Finding, Text, Verdict, sentences
from knowable.study import Claim
from knowable.tables import Data

_TIMES_CHANCE = 2
_SIGNIFICANCE = 0.01
_FEATURES = Need(
    "a feature column", lambda data: set(data.examples.features) - data.examples.table.partial
)


@check("duplicate-rows", SPLIT, _FEATURES, proves=False)
def duplicate_rows(data: Data) -> Iterator[Finding]:
    """Held-out rows have exactly the features of a training row, more often than chance gives.

    A model is then tested on what it has memorised. Copies come from oversampling before the
    split, from loading a file twice, and from merging sources that overlap. Missing values equal
    one another, and a column that just numbers the rows is left out, since it would hide any copy.

    Rows of a few coarse columns coincide without anyone copying them. So the matches are held
    against what independent columns would give, and against the rows that differ in just one
    column, which chance makes too and copying does not. Under `later-times`, an entity whose
    features have not changed since its last example is no copy.

    Keep copies on one side, and oversample only after splitting.
    """
    examples, split = data.examples, data.split
    assert split
    if fault := unsplit(data):
        yield fault
        return
    features = [column for column in examples.features if column not in examples.table.partial]
    serials = serial_columns(data, features)
    serials = serials if len(serials) < len(features) else []
    contents = hash_contents(data, [column for column in features if column not in serials])
    copies = data.engine.keep(_copies(data, contents))
    rows, distinct, entities = data.engine.row(
        f"SELECT COUNT(DISTINCT row_no), COUNT(DISTINCT content), COUNT(DISTINCT entity) FROM {copies}"
    )
    counts = {"matches": rows, "unchecked": split.unplaced, "total": examples.count}
    if not rows:
        yield partly_compared(
            Text("No held-out row repeats a training row."), split.unplaced, counts
        )
        return
    from scipy.special import pdtrc

    from knowable.checks.splits._chance import expected_matches

    expected = expected_matches(data, contents)
    says = Text(
        "{rows:held-out row} {rows:repeats|repeat} a training row in {columns:feature}: "
        "{distinct:distinct row}, where chance would give about {expected}.",
        rows=rows,
        columns=len(contents.columns),
        distinct=distinct,
        expected=Figure(min(expected, distinct), 1),
    )
    if distinct <= _TIMES_CHANCE * expected or pdtrc(distinct - 1, expected) > _SIGNIFICANCE:
        yield partly_compared(says, split.unplaced, counts)
        return
    aside = Text("Left out, as different on every row: {columns}.", columns=named(serials))
    yield Finding(
        Verdict.SUSPECT,
        sentences(says, aside if serials else None),
        Text("Find where the copies came from, and keep each row and its copies on one side."),
        counts=counts | {"rows": rows, "entities": entities},
        evidence=(_pairs(data, contents, copies),),
        tables={"rows": lambda: examples.fetch(f"SELECT row_no FROM {copies}")},
    )


def _copies(data: Data, contents: Contents) -> str:
    assert data.split
    claim, examples = data.study.claim, data.examples
    shared = data.split.held_out_rows(
        "content", contents.placed, ordered=bool(claim and claim.later)
    )
    if claim is Claim.LATER_TIMES and examples.entity and examples.time_column:
        unchanged = f"""
            SELECT content FROM {contents.kept} JOIN {examples.core} USING (row_no) GROUP BY content
            HAVING MIN(entity) = MAX(entity) AND COUNT(DISTINCT moment) = COUNT(*)"""
        shared += f" WHERE content NOT IN ({unchanged})"
    return f"SELECT row_no, content, entity, round, side FROM {shared}"


def _pairs(data: Data, contents: Contents, copies: str) -> Evidence:
    rows = data.engine.rows(f"""
        SELECT copy.row_no, MIN(original.row_no)
        FROM (SELECT * FROM {copies} ORDER BY row_no, side LIMIT {SAMPLE_ROWS}) AS copy
        JOIN {contents.placed} AS original ON original.content = copy.content
            AND original.round = copy.round AND original.side <> copy.side
        GROUP BY 1 ORDER BY 1""")
    return Evidence("First copies", ["held-out row", "repeats row"], rows)
