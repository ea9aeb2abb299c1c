from collections.abc import Iterator

from knowable.checks.needs import UNIT
from knowable.checks.offenders import usual_counts
from knowable.checks.registry import Passes, check
from knowable.checks.wording import SAMPLE_ROWS
from knowable.engines import Engine
from knowable.findings import Evidence, Finding, Identifier, Name, Text, Verdict
from knowable.tables import Data
from knowable.tables.event_scan import EventScan
from knowable.tables.examples import Unit
from knowable.tables.identifiers import loose_unit

_REMEDY = Text(
    "If they are the same, write them in one way wherever they occur, and read them as text. "
    "If they differ, waive this check."
)


@check("id-mismatch", UNIT, family="grain", leakage="dependence", passes=Passes(0))
def id_mismatch(data: Data) -> Iterator[Finding]:
    """Identifiers nearly match: they differ only in leading zeros, letter case or number style.

    `007` and `7` are probably one person whose identifier passed through a spreadsheet. A join
    treats them as two people. That person's late records then match nobody, and the person can be
    on both sides of a split without being noticed.

    The two identifiers might also be two people, so knowable neither merges them nor ignores the
    likeness. It reports their rows as unchecked. Surrounding spaces and a trailing `.0` make no
    difference, and are dropped before identifiers are compared.

    Write each identifier in one way. If you waive this check, the waiver also covers the other
    checks that the mismatch left unchecked.
    """
    units = data.examples.units
    findings = [finding for unit in units for finding in _within_examples(data, unit)]
    findings += [finding for scan in data.scans() for finding in _against_examples(scan)]
    yield from findings
    if not findings:
        says = Text("No two identifiers nearly match.")
        counts = {"compared": max(_identified(data, unit) for unit in units)}
        yield Finding(Verdict.CLEAR, says, counts=counts, causes=("missing-key",))


def _identified(data: Data, unit: Unit) -> int:
    return int(data.engine.value(f"SELECT COUNT({unit.sql}) FROM {data.examples.core}"))


def _within_examples(data: Data, unit: Unit) -> Iterator[Finding]:
    examples = data.examples
    if examples.has_integers(unit):
        return
    relaxed = loose_unit(unit.sql, len(unit.columns))
    alike = f"""(
        SELECT {relaxed} AS alike, MIN({unit.sql}) AS one, MAX({unit.sql}) AS other,
            COUNT(*) AS n
        FROM {examples.core} GROUP BY 1 HAVING MIN({unit.sql}) <> MAX({unit.sql}))"""
    entities, rows = data.engine.row(f"SELECT COUNT(*), SUM(n) FROM {alike}")
    if not entities:
        return
    offending = f"SELECT row_no FROM {examples.core} JOIN {alike} ON ({relaxed}) = alike"
    says = "In {column}, {n:identifier} {n:is|are} written in more than one way, on {rows:row}."
    yield Finding(
        Verdict.UNCHECKED,
        Text(says, column=Name(unit.name), n=entities, rows=rows),
        _REMEDY,
        columns=unit.names,
        counts=usual_counts(_identified(data, unit), rows, entities, rows, examples.count),
        evidence=(_pairs(data.engine, f"SELECT one, other, n FROM {alike}", "one way", "another"),),
        tables={"rows": lambda: examples.fetch(offending)},
    )


def _against_examples(scan: EventScan) -> Iterator[Finding]:
    events, strays = scan.events, scan.strays
    if not (strays.near and events.entity):
        return
    entities = scan.engine.value(f"SELECT COUNT(DISTINCT resembles) FROM {strays.near_pairs}")
    near_ids = events.engine.bring(scan.engine, f"SELECT found FROM {strays.near_pairs}")
    offending = f"WHERE {events.entity.text} IN (SELECT found FROM {near_ids})"
    pairs = f"SELECT found, resembles, records FROM {strays.near_pairs}"
    compared = events.count - strays.unidentified
    says = (
        "{rows:record} {rows:matches|match} no example, but nearly {rows:matches|match} "
        "{entities:entity} of the cohort."
    )
    yield Finding(
        Verdict.UNCHECKED,
        Text(says, rows=strays.near, entities=entities),
        _REMEDY,
        source=events.name,
        counts=usual_counts(compared, strays.near, entities, strays.near, events.count),
        evidence=(_pairs(scan.engine, pairs, "in the records", "in the examples"),),
        tables={"rows": lambda: events.table.fetch(f"FROM {events.table.sql} {offending}")},
    )


def _pairs(engine: Engine, query: str, *headings: str) -> Evidence:
    rows = engine.rows(f"{query} ORDER BY 3 DESC, 1 LIMIT {SAMPLE_ROWS}")
    sample = [[Identifier(first), Identifier(second), count] for first, second, count in rows]
    return Evidence("Near matches", [*headings, "rows"], sample)
