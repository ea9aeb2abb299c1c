from collections.abc import Iterator

from knowable.checks.needs import FEATURES, SPLIT
from knowable.checks.registry import Need, check
from knowable.checks.splits._affected import affected_sets
from knowable.checks.splits._claims import partly_compared, split_fault, supports
from knowable.checks.wording import SAMPLE_ROWS, named
from knowable.findings import Evidence, Figure, Finding, SplitAgain, Text, Verdict, sentences
from knowable.grouping import Grouping
from knowable.grouping.row_hashes import comparable, row_hashes
from knowable.study import Claim
from knowable.tables import Data

_FEATURES = Need(FEATURES.declaration, lambda data: data.sources.image_examples or comparable(data))
# Real copies have one label, but for a few that were labelled anew. Equal rows are taken to coincide
# by chance once this many sets of them, and this share, have mixed labels. Both are judgements:
# lower lets a slip in labelling excuse real copies, and higher calls coarse rows a violation.
_FEWEST_MIXED = 3
_MIXED_SHARE = 0.02


def _identical_rows(data: Data) -> Iterator[Grouping]:
    from knowable.grouping.chance_matches import identical_rows
    from knowable.grouping.swapped_pairs import swapped_pairs

    if data.sources.image_examples:
        from knowable.checks.splits._identical_images import sets_of_identical_images

        yield from sets_of_identical_images(data)
        return
    if (numbers := identical_rows(data)) is not None:
        yield Grouping("each set of identical rows", numbers)
    if swapped := swapped_pairs(data):
        yield Grouping("both directions of each pair", swapped.clusters)


@check(
    "duplicate-rows",
    SPLIT,
    _FEATURES,
    family="splits",
    leakage="duplicates",
    answers="copies",
    precedence=40,
    searches_long=True,
    keeps_whole=_identical_rows,
)
def duplicate_rows(data: Data) -> Iterator[Finding]:
    """Held-out rows have exactly the features of a training row, more often than chance gives.

    A model is then tested on what it has memorised. Copies come from oversampling before the split,
    from loading a file twice, and from merging sources that overlap. In the comparison, missing
    values equal one another. A column that just numbers the rows is left out, since it would hide
    every copy.

    In a table of a few coarse columns, rows coincide without anyone copying them. So the check
    compares the number of matches with two baselines. The first is the number that independent
    columns would give. The second comes from the rows that differ in just one column, since chance
    produces such rows too and copying does not. Under the claim `later-times`, an entity whose
    features have not changed since its last example is not counted as a copy.

    More copies than chance explains are a suspect. They are a violation if they make up half or
    more of a held-out set or fold, counted both in rows and in distinct rows. Even then they stay a
    suspect in two cases:

    - The held-out rows are later in time, and the study's claim lets entities come back.
    - Equal rows within one side of the split often have different labels, which real copies would
      not.

    A pair with its ends swapped is a suspect too, such as an edge of a graph that is listed as A to
    B and as B to A. The two rows must nearly always have the same label, or mirrored labels such as
    a win and a loss. A return flight or a return match has a label of its own, and is not a copy.

    In a folder of images, a copy is an image with exactly the pixels of a training image. Blank
    images do not count.

    Keep each row and its copies on one side of the split, and oversample only after splitting.
    """
    from knowable.checks.splits._swapped_pairs import swapped_across

    if fault := split_fault(data):
        yield fault
        return
    if data.sources.image_examples:
        from knowable.checks.splits._identical_images import repeated_images

        yield repeated_images(data)
        return
    identical = _repeats(data)
    swapped = swapped_across(data, identical.counts["compared"])
    if not (swapped and identical.verdict is Verdict.CLEAR):
        yield identical
    if swapped:
        yield swapped


def _repeats(data: Data) -> Finding:
    examples, split = data.examples, data.split
    assert split
    hashed = row_hashes(data)
    placed = f"(SELECT * FROM {split.rows} JOIN {hashed.kept} USING (row_no))"
    shared = split.held_out_rows("content", placed, ordered=data.study.claims_later)
    copies = data.engine.keep(f"SELECT row_no, content, entity, round, side FROM {shared}")
    rows, distinct, entities = data.engine.row(
        f"SELECT COUNT(DISTINCT row_no), COUNT(DISTINCT content), COUNT(DISTINCT entity) FROM {copies}"
    )
    held_out = split.is_held_out(ordered=data.study.claims_later)
    compared = data.engine.count(f"(SELECT DISTINCT row_no FROM {split.rows} WHERE {held_out})")
    counts = {"compared": compared, "matches": rows}
    counts |= {"unchecked": split.unplaced, "total": examples.count}
    if not rows:
        none = "No held-out row repeats a training row"
        if data.study.claim is Claim.LATER_TIMES and examples.entity:
            none += ", but for an entity's own earlier one"
        return partly_compared(Text(f"{none}."), counts)
    from knowable.grouping.chance_matches import beyond_chance, expected_matches

    sides = f"(SELECT row_no, {split.is_held_out(ordered=False)} AS held_out FROM {split.rows})"
    expected = expected_matches(data, sides)
    says = Text(
        "{rows:held-out row} {rows:repeats|repeat} a training row in {columns:feature}: "
        "{distinct:distinct row}, where chance would give about {expected}.",
        rows=rows,
        columns=len(hashed.columns),
        distinct=distinct,
        expected=Figure(min(expected, distinct), 1),
    )
    if not beyond_chance(distinct, expected):
        return partly_compared(says, counts)
    aside = Text("Left out, as different on every row: {columns}.", columns=named(hashed.serials))
    at_fault = f"SELECT row_no FROM {copies}"
    return Finding(
        Verdict.VIOLATION if _mostly_copies(data, placed, copies) else Verdict.SUSPECT,
        sentences(says, affected_sets(data, at_fault), aside if hashed.serials else None),
        Text("Find where the copies came from, and keep each row and its copies on one side."),
        SplitAgain(),
        counts=counts | {"rows": rows, "entities": entities},
        evidence=(_pairs(data, placed, copies),),
        tables={"rows": lambda: examples.fetch(at_fault)},
    )


def _mostly_copies(data: Data, placed: str, copies: str) -> bool:
    """Whether half or more of some held-out side are copies, with no fair reason to recur."""
    assert data.split
    claim = data.study.claim
    # The same entities at later times may well have the same features.
    if not (claim and claim.new_entities) and supports(data, Claim.LATER_TIMES):
        return False
    # One row that many share, such as a panel that was not drawn, is not many copies.
    sizes = "SELECT side, COUNT(*), COUNT(DISTINCT content) FROM {} GROUP BY side"
    whole = {side: counts for side, *counts in data.engine.rows(sizes.format(placed))}
    mostly = any(
        2 * rows >= whole[side][0] and 2 * distinct >= whole[side][1]
        for side, rows, distinct in data.engine.rows(sizes.format(copies))
    )
    return mostly and not _labels_disagree(data, placed)


def _labels_disagree(data: Data, placed: str) -> bool:
    """Whether equal rows within one side often differ in their labels, as copies would not."""
    examples = data.examples
    if not examples.target:
        return False
    # Copies have all of their labels in common, so one that differs is enough.
    each = (
        f"COUNT(DISTINCT {examples.content(column)}) > 1" for column in examples.outcome_columns
    )
    repeated, mixed = data.engine.row(f"""
        SELECT COUNT(*), COUNT(CASE WHEN is_mixed THEN 1 END) FROM (
            SELECT {" OR ".join(each)} AS is_mixed
            FROM {placed} JOIN {examples.table.numbered} USING (row_no)
            GROUP BY side, content HAVING COUNT(*) > 1)""")
    return bool(mixed >= max(_FEWEST_MIXED, _MIXED_SHARE * repeated))


def _pairs(data: Data, placed: str, copies: str) -> Evidence:
    assert data.split
    rows = data.engine.rows(f"""
        SELECT copy.row_no, MIN(original.row_no)
        FROM (SELECT * FROM {copies} ORDER BY row_no, side LIMIT {SAMPLE_ROWS}) AS copy
        JOIN {placed} AS original ON original.content = copy.content
            AND original.round = copy.round AND original.side <> copy.side
        WHERE {data.split.trains("original.side")}
        GROUP BY 1 ORDER BY 1""")
    return Evidence("First copies", ["held-out row", "repeats row"], rows)
