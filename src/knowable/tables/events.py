"""A source of dated records, each joined to the moments of the examples that could have used it."""

from dataclasses import dataclass
from functools import cached_property

from knowable.engines import Column, DuckDB
from knowable.errors import InputError
from knowable.study import Study
from knowable.study.durations import micros
from knowable.tables.boundary import Held
from knowable.tables.examples import Examples
from knowable.tables.files import open_table
from knowable.tables.identifiers import Id, settle_id
from knowable.tables.table import Table, fold_name
from knowable.tables.times import Time, settle_time


@dataclass(frozen=True)
class Moments:
    """One row for each entity or link: `owner_0`..., `entity`, and its examples' moments."""

    sql: str
    first: Time
    last: Time
    incomplete: str
    """Whether one of the examples has no moment."""

    @property
    def several(self) -> bool:
        return self.first != self.last


class Events:
    def __init__(self, engine: DuckDB, study: Study, name: str, examples: Examples) -> None:
        self.engine, self.name, self.examples = engine, name, examples
        self.spec = spec = study.events[name]
        self.boundary = spec.boundary or study.moment.boundary
        self.gap = micros(study.moment.gap)
        self.history = None if study.moment.history is None else micros(study.moment.history)
        self._zone = study.moment.zone
        self._entity = spec.entity or study.examples.entity
        entity = self._entity.column if self._entity else None
        named = (entity, spec.time, spec.available, spec.end, spec.by)
        self.table: Table = open_table(
            engine, spec.source, spec, name, [*filter(None, named), *spec.link]
        )
        self.columns = {
            key: self.table.column(declared, f"events.{name}.{key}")
            for key in ("time", "available", "end", "datetime", "by")
            if (declared := getattr(spec, key))
        }
        if "datetime" not in self.columns and (twin := self._datetime_twin()):
            self.columns["datetime"] = twin
        self._times: dict[str, tuple[list[str], Time]] = {}

    @cached_property
    def count(self) -> int:
        return int(self.engine.value(f"SELECT COUNT(*) FROM {self.table.sql}"))

    def time(self, key: str = "time") -> Time:
        """The column declared under `key`, as it stands in `records`."""
        if key not in self._times:
            column = self.columns[key]
            # A datetime twin is midnight wherever the time of day was not recorded.
            time = settle_time(self.table, column, self._zone, midnight_is_date=key == "datetime")
            self._times[key] = time.stored(f"record_{key}")
        return self._times[key][1]

    @cached_property
    def stamps(self) -> tuple[Time, ...]:
        """The times that must all have passed before a record is known."""
        happened = self.time().plus(micros(self.spec.lag) if self.spec.lag else 0)
        return (happened, self.time("available")) if self.spec.available else (happened,)

    def refused(self, moment: Time) -> str:
        each = (Held(stamp, moment).refused(self.boundary, self.gap) for stamp in self.stamps)
        return f"({' OR '.join(each)})"

    def allowed(self, moment: Time) -> str:
        each = (Held(stamp, moment).allowed(self.boundary, self.gap) for stamp in self.stamps)
        return f"({' AND '.join(each)})"

    @cached_property
    def entity(self) -> Id | None:
        """The records' own entity. A linked source need not have one."""
        if not self._entity or (self.spec.link and not self.table.find(self._entity.column)):
            return None
        column = self.table.column(self._entity.column, f"events.{self.name}.entity")
        return settle_id(self.table, column, self._entity.pattern)

    def identifies(self, column: Column) -> bool:
        """Whether the column's values are about single entities, and so are not for every reader."""
        names = [*self.spec.link, *([self._entity.column] if self._entity else [])]
        names += [
            one.name for one in (*self.examples.key, *(u.column for u in self.examples.units))
        ]
        times = [self.columns[key] for key in self.columns if key != "by"]
        return column.kind.temporal or column in (*times, *map(self.table.find, names))

    @cached_property
    def owners(self) -> list[tuple[str, str]]:
        """What ties a record to its examples: SQL over `table`, and its twin over the examples."""
        if not self.spec.link:
            assert self.entity
            return [(self.entity.sql, self.entity.like("entity"))]
        targets = self._link_targets()
        owners = [self._linked(*pair) for pair in zip(self.spec.link, targets, strict=True)]
        # A link to another entity's example is no link.
        if self.entity and self.examples.entity and self.examples.entity.column not in targets:
            owners.append((self.entity.sql, self.entity.like("entity")))
        return owners

    @cached_property
    def moments(self) -> Moments:
        examples, moment = self.examples, self.examples.moment
        first, last = moment.stored("first_moment", "MIN"), moment.stored("last_moment", "MAX")
        owners = [f"{twin} AS owner_{index}" for index, (_, twin) in enumerate(self.owners)]
        kept = self.engine.keep(f"""
            SELECT {", ".join([*owners, *first[0], *last[0]])}, MIN(entity) AS entity,
                COUNT(*) > COUNT({moment.at}) AS incomplete,
                MIN({moment.at}) < MAX({moment.at}) OR MIN({moment.width}) < MAX({moment.width})
                    AS several
            FROM {self.example_rows if self.spec.link else examples.core}
            GROUP BY {", ".join(str(index + 1) for index in range(len(owners)))}""")
        incomplete, several = self.engine.row(f"SELECT MAX(incomplete), MAX(several) FROM {kept}")
        # The join is the whole cost of an audit, and each column that it carries adds to it.
        return Moments(
            kept, first[1], (last if several else first)[1], "incomplete" if incomplete else "FALSE"
        )

    @property
    def example_rows(self) -> str:
        """The examples with every column that a link may name."""
        examples = self.examples
        return f"(SELECT * FROM {examples.core} JOIN {examples.table.numbered} USING (row_no))"

    def records(self, *keys: str) -> str:
        """The rows with `owner_0`..., `record_by`, and the times of availability and of `keys`."""
        keys = ("time", *(("available",) if self.spec.available else ()), *keys)
        for key in keys:
            self.time(key)
        selected = [sql for key in keys for sql in self._times[key][0]]
        selected += [f"{own} AS owner_{index}" for index, (own, _) in enumerate(self.owners)]
        if by := self.columns.get("by"):
            selected.append(f"{self.table.text(by, category=True)} AS record_by")
        return f"(SELECT *, {', '.join(selected)} FROM {self.table.sql})"

    @property
    def owner_columns(self) -> str:
        return ", ".join(f"owner_{index}" for index in range(len(self.owners)))

    def matched(self, *keys: str) -> str:
        """`records` beside their `moments`. No record appears twice."""
        return f"{self.records(*keys)} JOIN {self.moments.sql} USING ({self.owner_columns})"

    def against_each_example(self, condition: str, *keys: str) -> str:
        """The records that meet `condition`, each beside the first `examples.moment` that fits."""
        owners = ", ".join(
            f"{twin} AS owner_{index}" for index, (_, twin) in enumerate(self.owners)
        )
        moment = self.examples.moment
        each = ", ".join([owners, "entity", *moment.stored("moment")[0]])
        rows = self.example_rows if self.spec.link else self.examples.core
        return f"""(
            SELECT * FROM (
                SELECT *, ROW_NUMBER() OVER (PARTITION BY record_no ORDER BY {moment.at}) AS nth
                FROM (SELECT *, ROW_NUMBER() OVER () AS record_no FROM {self.records(*keys)})
                JOIN (SELECT {each} FROM {rows}) USING ({self.owner_columns})
                WHERE {condition})
            WHERE nth = 1)"""

    def _link_targets(self) -> list[Column]:
        """The examples' column for each of `link`: the one of that name, or else the key's."""
        examples = self.examples
        by_name = [column for name in self.spec.link if (column := examples.table.find(name))]
        implied = [examples.entity and examples.entity.column, examples.time_column]
        for columns in (by_name, examples.key or [column for column in implied if column]):
            if len(columns) == len(self.spec.link):
                return list(columns)
        raise InputError(
            f"events.{self.name}.link must name columns that {examples.table.label} has too, "
            "or one column for each of examples.key."
        )

    def _linked(self, name: str, target: Column) -> tuple[str, str]:
        column, examples = self.table.column(name, f"events.{self.name}.link"), self.examples
        if target == examples.time_column:
            own, twin = settle_time(self.table, column, self._zone), examples.moment
        elif column.kind.temporal or target.kind.temporal:
            own = settle_time(self.table, column, self._zone)
            twin = settle_time(examples.table, target, self._zone)
        else:
            identifier = settle_id(self.table, column)
            return identifier.sql, identifier.like(settle_id(examples.table, target).text)
        return Held(own, twin).starts

    def _datetime_twin(self) -> Column | None:
        name = fold_name(self.columns["time"].name)
        return self.table.find(f"{name}time") if name.endswith("date") else None
