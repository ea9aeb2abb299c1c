from collections.abc import Iterator
from functools import partial

from knowable.checks.needs import SPLIT
from knowable.checks.registry import Need, check, skipped
from knowable.checks.splits._affected import affected_sets
from knowable.checks.splits._claims import has_usable_split, split_fault
from knowable.checks.splits._overlap import Overlap, counting_query, is_on, overlap
from knowable.checks.wording import SAMPLE_ROWS, part_of
from knowable.findings import (
    Changes,
    Evidence,
    Extras,
    Finding,
    Name,
    SetRowsAside,
    SplitAgain,
    Text,
    Verdict,
    sentences,
)
from knowable.findings.repairs import Repair
from knowable.study import Claim
from knowable.tables import Data
from knowable.tables.sites import (
    count_sites,
    loose_site,
    need_several_sites,
    site_name,
    too_few_sites,
)
from knowable.tables.tiny_sides import is_tiny

_SITE = Need("examples.site (--site)", lambda data: data.examples.site)


def _is_claimed(data: Data) -> bool:
    return data.study.claim is Claim.NEW_SITES


def _compared_sides(data: Data) -> tuple[int, ...] | None:
    """The held-out sides whose sites must be new, or None for all of them."""
    assert data.split
    return None if _is_claimed(data) else tuple(data.split.external)


def _queries(data: Data) -> Iterator[tuple[str, str]]:
    if has_usable_split(data) and data.examples.site and _compared_sides(data) != ():
        yield "site-overlap", counting_query(data, "site", _compared_sides(data))


@check(
    "site-overlap",
    family="splits",
    leakage="dependence",
    answers="site",
    precedence=5,
    queries=_queries,
)
def site_overlap(data: Data) -> Iterator[Finding | Extras]:
    """A site that should be new to the model also has training rows.

    The model has then learned that hospital's scanners, coding habits and mix of cases, so its
    score says nothing about the next hospital. The site is the first column of `examples.site`.

    Under the claim `new-sites`, a site on two sides of the split, or in two folds, is a violation.
    Under any other claim, only the external test sets are compared. An external set that shares a
    site with the training or validation rows is not really external, and is a suspect. Test sets
    may share sites with one another.

    Rows with no site are unchecked. So are rows whose site is on both sides under spellings that
    differ only in case, accents, spaces, punctuation or leading zeros, such as `St. Mary` and
    `st mary`. The report has a note if fewer than five sites are tested.

    Hold whole sites out, with `knowable split --claim new-sites` or `knowable.Splitter`.
    """
    if _is_claimed(data):
        need_several_sites(data)
    elif not (data.split and data.split.external):
        says = (
            "Sites may be on both sides, unless the claim is new-sites or a test set is external."
        )
        yield Finding(Verdict.SKIPPED, Text(says))
        return
    if lacking := [need for need in (SPLIT, _SITE) if not need.met(data)]:
        yield skipped(*lacking)
    elif fault := split_fault(data):
        yield fault
    else:
        yield from _compare(data, overlap(data, "site", _compared_sides(data)))


def _compare(data: Data, measured: Overlap) -> Iterator[Finding | Extras]:
    counts = {
        "compared": measured.compared,
        "rows": measured.rows,
        "unchecked": measured.unknown + measured.near,
        "total": data.examples.count,
        "sites": count_sites(data, measured.shared) if measured.units else 0,
    }
    if measured.units:
        yield _shared(data, measured, counts)
    elif measured.near:
        yield _respelled(data, measured, counts)
    else:
        yield _apart(data, measured, counts)
        if _is_claimed(data) and (caution := too_few_sites(_tested_sites(data))):
            yield Extras(notes=[caution])


def _column(data: Data) -> Name:
    assert data.examples.site
    return Name(data.examples.site.name)


def _apart(data: Data, measured: Overlap, counts: dict[str, int]) -> Finding:
    assert data.split
    says = "No external set has a site ({column}) that training has."
    if _is_claimed(data):
        says = "Of {n:site} ({column}), none is held out and also trained on."
    apart = Text(says, n=count_sites(data, data.split.rows), column=_column(data))
    if not measured.unknown:
        return Finding(Verdict.CLEAR, apart, counts=counts)
    unknown = Text("But {n:row} {n:has|have} no site or no side.", n=measured.unknown)
    remedy = Text("Fill in the values, or label those rows excluded.")
    # A new split leaves out the rows with no site.
    repair = SplitAgain() if _is_claimed(data) else None
    return Finding(Verdict.UNCHECKED, sentences(apart, unknown), remedy, repair, counts=counts)


def _shared(data: Data, measured: Overlap, counts: dict[str, int]) -> Finding:
    assert data.split
    by_site = f"""SELECT site, COUNT(DISTINCT row_no) AS held_out_rows FROM {measured.shared}
        GROUP BY 1 ORDER BY 2 DESC, 1"""
    largest = data.engine.rows(f"{by_site} LIMIT {SAMPLE_ROWS}")
    lines = [[site_name(data, site), rows] for site, rows in largest]
    at_fault = f"SELECT row_no FROM {measured.shared}"
    repair: Repair
    if _is_claimed(data):
        verdict, repair = Verdict.VIOLATION, SplitAgain()
        says = "{sites} in {column} {n:is|are} on more than one side, with {rows}."
        rows = part_of(measured.rows, measured.held_out_rows, "held-out row")
        remedy = "Hold whole sites out, as knowable split does under this claim."
        if data.split.external:
            remedy += (
                " If only the external sets are meant to be from new sites, claim new-entities, "
                "under which their sites are still compared."
            )
    else:
        verdict, repair = Verdict.SUSPECT, SetRowsAside(plan=partial(_without, data, measured))
        says = (
            "A test set that shares a site with training is not external. {sites} in {column} "
            "{n:is|are} on both sides, with {rows}."
        )
        rows = part_of(measured.rows, measured.held_out_rows, "external row")
        remedy = "Leave those sites out of training, or report the set as an internal test set."
    sites = part_of(counts["sites"], count_sites(data, data.split.rows), "site")
    found = Text(says, sites=sites, n=counts["sites"], column=_column(data), rows=rows)
    return Finding(
        verdict,
        sentences(found, affected_sets(data, at_fault)),
        Text(remedy),
        repair,
        columns=(_column(data).text,),
        counts=counts,
        evidence=(Evidence("Most shared", ["site", "held-out rows"], lines),),
        tables={
            "rows": lambda: data.examples.fetch(at_fault),
            "entities": lambda: data.engine.arrow(by_site),
        },
    )


def _respelled(data: Data, measured: Overlap, counts: dict[str, int]) -> Finding:
    assert data.split
    spellings = (
        f"(SELECT site, {loose_site()} AS alike FROM (SELECT DISTINCT site FROM {data.split.rows}))"
    )
    pairs = data.engine.rows(f"""
        SELECT MIN(site), MAX(site) FROM {spellings}
        WHERE alike IN (SELECT alike FROM {measured.nearly_shared})
        GROUP BY alike ORDER BY 1 LIMIT {SAMPLE_ROWS}""")
    lines = [[site_name(data, spelling) for spelling in pair] for pair in pairs]
    says = "In {column}, the site of {n:held-out row} is also in training under another spelling."
    at_fault = f"SELECT row_no FROM {measured.nearly_shared}"
    return Finding(
        Verdict.UNCHECKED,
        sentences(Text(says, column=_column(data), n=measured.near), affected_sets(data, at_fault)),
        Text("Spell each site in one way. If they are different sites, give them distinct names."),
        SplitAgain() if _is_claimed(data) else None,
        columns=(_column(data).text,),
        counts=counts | {"rows": measured.near},
        evidence=(Evidence("Sites that may be one", ["one spelling", "another"], lines),),
        tables={"rows": lambda: data.examples.fetch(at_fault)},
    )


def _without(data: Data, measured: Overlap) -> Changes:
    """Sets aside the training rows of the external sets' sites."""
    import numpy as np

    assert data.split
    query = f"""
        SELECT row_no - 1, is_shared IS NOT NULL
        FROM (SELECT *, {loose_site()} AS alike FROM {data.split.rows} WHERE {data.split.trains()})
        LEFT JOIN (SELECT DISTINCT alike, 1 AS is_shared FROM {measured.nearly_shared}) USING (alike)
        ORDER BY row_no"""
    training, is_shared = map(np.asarray, data.engine.arrow(query).columns)
    if is_shared.all():
        return Changes(obstacle=Text("Every training row is from a site of an external set."))
    if is_tiny(int(np.sum(~is_shared)), len(training)):
        says = "Nearly every training row is from a site of an external set."
        return Changes(obstacle=Text(says))
    return Changes(set_aside=training[is_shared])


def _tested_sites(data: Data) -> int:
    assert data.split
    scored = [side for sides in data.split.test_sets().values() for side in sides]
    return count_sites(data, f"{data.split.rows} WHERE {is_on(scored)}")
