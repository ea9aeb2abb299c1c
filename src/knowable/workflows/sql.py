"""The audit's queries, to run elsewhere."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from knowable.checks.splits._order import open_labels, reversals
from knowable.engines import Kind, literal
from knowable.engines.dialects import DIALECTS, quoted
from knowable.engines.script import Script
from knowable.errors import InputError, suggest
from knowable.reports.page import printable
from knowable.study import as_study
from knowable.study.warehouses import Warehouse
from knowable.tables import Data
from knowable.tables.plain import plain_rows
from knowable.tables.table import Table
from knowable.tables.tally import Mark, marked
from knowable.tables.times import INSTANT, settle_time
from knowable.workflows.privacy import guarded

_STAND_IN_ROWS = 5000


def sql(data: object, dialect: str = "duckdb", **declared: Any) -> str:
    """A query for each exact check of keys, timing and splits. Each returns counts, and no row.

    A source that is not in a warehouse is read from a table with the source's name, or `examples`.
    """
    if dialect not in DIALECTS:
        raise InputError(f"There is no dialect {dialect!r}. {suggest(dialect, DIALECTS)}")
    study = as_study(data, **declared)
    with guarded(study):
        real, script = Data(study), Script(dialect)
        if isinstance(study.examples.source, dict):
            raise InputError("knowable sql needs the examples in one table, with a split column.")
        twin = Data(real.study.model_copy(update={"omop": None, "meds": None}))
        twin.supply(_stand_in(real, script, real.examples.table, "examples", study.examples.source))
        for name, spec in real.study.events.items():
            twin.supply(_stand_in(real, script, real.source(name), name, spec.source), name)
        blocks = [
            f"-- {printable(title)}\n{script.printed(query)};" for title, query in _queries(twin)
        ]
    if not blocks:
        raise InputError(
            "The study declares no key, events or split, so there is nothing to query."
        )
    return "\n\n".join(blocks) + "\n"


def _stand_in(data: Data, script: Script, table: Table, name: str, source: object) -> Table:
    reading, zone = table.reading, data.study.moment.zone
    if table.engine.keeps_order:
        rows = plain_rows(table, zone)
    else:
        # The whole of the examples, for their sides; and of a source, enough for its types.
        rows = table.fetch(
            f"FROM {table.sql}" + ("" if name == "examples" else f" LIMIT {_STAND_IN_ROWS}")
        )
        time = (
            data.examples.time_column if name == "examples" else data.events(name).columns["time"]
        )
        if time and settle_time(table, time, zone).width == INSTANT and time.kind is not Kind.DATE:
            reading = reading.model_copy(update={"precision": "instant"})
    relation = script.attach_stand_in(rows, _place(script.target, table, name, source))
    return Table(script, table.label, relation.sql, relation.columns, reading)


def _place(dialect: str, table: Table, name: str, source: object) -> str:
    if isinstance(source, Warehouse) and source.query:
        return f"({source.query.strip().removesuffix(';')}\n)"
    if isinstance(source, Warehouse) and source.table:
        parts = filter(None, f"{source.schema_name}.{source.table}".split("."))
        return ".".join(quoted(part, dialect) for part in parts)
    if (
        dialect == "duckdb"
        and isinstance(source, Path)
        and len(table.files) == 1
        and source.is_file()
    ):
        return literal(str(source))
    return quoted(name, dialect)


def _queries(data: Data) -> Iterator[tuple[str, str]]:
    examples, split, claim = data.examples, data.split, data.study.claim
    if keys := ", ".join(examples.key_sql.values()):
        copies = f"SELECT COUNT(*) AS n FROM {examples.core} GROUP BY {keys} HAVING COUNT(*) > 1"
        yield (
            "duplicate-key",
            f"SELECT COUNT(*) AS repeated_keys, COALESCE(SUM(n), 0) AS n_rows FROM ({copies})",
        )
    for tally in data.tallies():
        marks = {
            "late": Mark.LATE,
            "day_zero": Mark.DAY_ZERO,
            "at_moment": Mark.AT,
            "after_moment": Mark.AFTER,
        }
        marks["unchecked"] = Mark.UNDATED | Mark.UNATTRIBUTED | Mark.NO_MOMENT | Mark.UNORDERED
        marks |= {"stale": Mark.STALE} if tally.events.history is not None else {}
        counts = (
            f"COUNT(CASE WHEN {marked(mark)} THEN 1 END) AS {name}" for name, mark in marks.items()
        )
        entities = f"COUNT(DISTINCT CASE WHEN {marked(Mark.LATE)} THEN entity END) AS late_entities"
        harmless = " (a whole record, in which later events are no leak)" * (
            tally.events.spec.role == "history"
        )
        yield (
            f"late-events in {tally.events.name}{harmless}",
            f"SELECT {', '.join(counts)}, {entities}, COUNT(*) AS matched FROM {tally.marked_records}",
        )
    if not split or split.fault:
        return
    for unit in examples.units:
        if unit.role == "group" or (
            unit is examples.units[0] and (not claim or claim.new_entities)
        ):
            shared = split.held_out_rows(unit.sql, ordered=bool(claim and claim.later))
            counted = f"COUNT(DISTINCT {unit.sql}) AS on_both_sides, COUNT(*) AS held_out_rows"
            yield f"entity-overlap on {unit.column.name}", f"SELECT {counted} FROM {shared}"
    if examples.time_column and (not claim or claim.later) and not data.study.moment.shifted:
        yield "time-order", f"SELECT COUNT(*) AS held_out_rows FROM ({reversals(data).held_out})"
        if data.study.outcome.horizon is not None:
            yield (
                "horizon-overlap",
                f"SELECT COUNT(*) AS held_out_rows FROM ({open_labels(data).held_out})",
            )
