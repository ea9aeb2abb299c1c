"""The audit's queries, to run elsewhere."""

from collections.abc import Iterator
from pathlib import Path
from typing import Unpack

from knowable.checks import all_checks, by_precedence
from knowable.engines import Kind, literal
from knowable.engines.dialects import DIALECTS, quoted
from knowable.engines.script import Script
from knowable.errors import InputError, suggest
from knowable.reports.page import printable
from knowable.sources.files.formats import TEXT
from knowable.sources.loading import Loader, load_data
from knowable.study import StudyKeys, StudyOrTable, as_study
from knowable.study.warehouses import Warehouse
from knowable.tables import Data
from knowable.tables.table import Table
from knowable.tables.times import INSTANT, settle_time
from knowable.tables.typed_export import typed_rows
from knowable.workflows.privacy import guarded

# Enough of a warehouse's records to settle their types, and few enough to fetch at once.
_STAND_IN_ROWS = 5000


def sql(data: StudyOrTable, dialect: str = "duckdb", **declared: Unpack[StudyKeys]) -> str:
    """A query for each exact check of keys, timing and splits. Each returns counts, and no row.

    A source that is not in a warehouse is read from a table with the source's name, or `examples`.

    Example, on the files that `demo` writes:
        >>> knowable.sql("knowable-demo/leaky.toml", "postgres").splitlines()[0]
        '-- duplicate-key'
    """
    if dialect not in DIALECTS:
        raise InputError(f"There is no dialect {dialect!r}. {suggest(dialect, DIALECTS)}")
    study = as_study(data, **declared)
    with guarded(study):
        real, script = load_data(study), Script(dialect)
        if isinstance(study.examples.source, dict):
            raise InputError("knowable sql needs the examples in one table, with a split column.")
        examples = _stand_in(real, script, real.examples.table, "examples", study.examples.source)
        events = {
            name: _stand_in(real, script, real.sources.events(name), name, spec.source)
            for name, spec in real.study.events.items()
        }
        stand_ins = Loader(real.study.model_copy(update={"omop": None, "meds": None}), events)
        stand_ins.examples = examples
        twin = Data(stand_ins)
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
        rows = typed_rows(table, zone, frames_too=True)
    else:
        # The whole of the examples, for their sides; and of a source, enough for its types.
        if name == "examples":
            rows, time = table.fetch(f"FROM {table.sql}"), data.examples.time_column
        else:
            rows = table.fetch(f"FROM {table.sql} LIMIT {_STAND_IN_ROWS}")
            time = data.events(name).columns["time"]
        if time and settle_time(table, time, zone).width == INSTANT and time.kind is not Kind.DATE:
            reading = reading.model_copy(update={"precision": "instant"})
    relation = script.attach_stand_in(rows, _place(script.target, table, name, source))
    return Table.of(script, table.label, relation, reading)


def _place(dialect: str, table: Table, name: str, source: object) -> str:
    if isinstance(source, Warehouse) and source.query:
        return f"({source.query.strip().removesuffix(';')}\n)"
    if isinstance(source, Warehouse) and source.table:
        parts = filter(None, f"{source.schema_name}.{source.table}".split("."))
        return ".".join(quoted(part, dialect) for part in parts)
    is_one_file = isinstance(source, Path) and len(table.files) == 1 and source.is_file()
    # DuckDB reads these by their path alone, and finds the same columns.
    is_plain = table.format in (None, TEXT.name) and table.reading.header is not False
    if dialect == "duckdb" and is_one_file and is_plain:
        return literal(str(source))
    return quoted(name, dialect)


def _queries(data: Data) -> Iterator[tuple[str, str]]:
    """The very queries from which the checks take their counts."""
    for check in by_precedence(all_checks().values()):
        if "queries" in check.traits and all(need.met(data) for need in check.needs):
            yield from check.traits["queries"](data)
