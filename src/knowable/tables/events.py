"""A source of dated records, each joined to the moments of the examples that could have used it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from knowable.engines import Aliased, Column, Engine, Kind, select_list
from knowable.errors import InputError, suggest
from knowable.findings import Text
from knowable.study import Boundary
from knowable.study.durations import DAY
from knowable.tables.boundary import TimeComparison
from knowable.tables.examples import Examples
from knowable.tables.identifiers import loose, settle_id
from knowable.tables.records import Records
from knowable.tables.times import WHOLE_DAY, Time, WidthByRow

if TYPE_CHECKING:
    from knowable.tables.data import Sources


@dataclass(frozen=True)
class Moments:
    """One row for each entity or link: `owner_0`..., `entity`, and its examples' moments."""

    sql: str
    first: Time
    last: Time
    incomplete: str
    """Whether one of the examples has no moment."""
    stored: list[Aliased]
    """What was selected to store `last`."""

    @property
    def several(self) -> bool:
        return self.first != self.last

    @property
    def one_each(self) -> bool:
        """Whether all the examples of an entity or link have one and the same moment."""
        return not self.several and self.incomplete == "FALSE"


class Events(Records):
    def __init__(self, sources: "Sources", name: str, examples: Examples) -> None:
        super().__init__(sources.events(name), sources.study, name, sources)
        self.examples, self.private = examples, sources.study.private
        if self.spec.static:
            # A fact such as sex neither grows stale nor falls in the gap.
            self.history, self.gap = None, 0
        self._sources = sources
        self._brought: dict[tuple[Engine, str], str] = {}
        self._siblings: dict[str, Events] = {}

    def sibling(self, name: str, key: str) -> "Events":
        """The source that the study's `key` names, tied to the same examples."""
        if name == self.name:
            return self
        if name not in (declared := self._sources.study.events):
            raise InputError(f"{key}: there is no [events.{name}]. {suggest(name, declared)}")
        if name not in self._siblings:
            self._siblings[name] = Events(self._sources, name, self.examples)
        return self._siblings[name]

    @cached_property
    def by_day(self) -> "Events":
        """The same records, without their times of day where those cannot move one against a moment.

        An OMOP record takes its time from two columns. A warehouse works that out anew for each
        comparison, which costs several times as much as reading the table.
        """
        lengths = (self.gap, self.history or 0, self.lag)
        moment, dated = self.examples.moment, self.without_datetime_twin()
        in_days = moment.width == WHOLE_DAY and not any(length % DAY for length in lengths)
        # `through` allows a date that is the moment's, and cannot place a time of day on it.
        if not in_days or self.boundary is Boundary.THROUGH or dated.midnight_doubt:
            return self
        return dated

    @property
    def midnight_doubt(self) -> Text | None:
        """What to tell the user, if a time may be a date or an instant."""
        times = (self.examples.moment, *self.stamps)
        if not (place := next((time.place for time in times if time.or_instant), None)):
            return None
        says = "{place} is midnight in another zone than the study's, so it may hold dates or instants. "
        return Text(says + 'Set precision = "date" or "instant" beside its source.', place=place)

    def identifies(self, column: Column) -> bool:
        """Whether the column's values are about single entities, and so are not for every reader."""
        names = [*self.spec.link, *(self._entity.columns if self._entity else ())]
        names += [key.name for key in self.examples.key]
        names += [part.name for part in self.examples.unit_columns]
        times = [self.columns[key] for key in self.columns if key not in ("by", "concept")]
        return column.kind.temporal or column in (*times, *map(self.table.find, names))

    @cached_property
    def owners(self) -> list[tuple[str, str]]:
        """What ties a record to its examples: SQL over `table`, and its twin over the examples."""
        if not self.spec.link:
            return [self._by_entity()]
        targets = self._link_targets()
        key = f"events.{self.name}.link"
        owners = [self.linked(*pair, key) for pair in zip(self.spec.link, targets, strict=True)]
        # A link to another entity's example is no link.
        unit = self.examples.entity
        if self.entity and unit and not set(unit.columns) <= set(targets):
            owners.append(self._by_entity())
        return owners

    def _by_entity(self) -> tuple[str, str]:
        assert self.entity
        unit = self.examples.entity
        if self.entity.integer and unit and self.examples.has_integers(unit):
            # This spares testing each one's spelling, which is slow in PostgreSQL.
            return self.entity.sql, "CAST(entity AS BIGINT)"
        return self.entity.sql, self.entity.like("entity")

    @cached_property
    def moments(self) -> Moments:
        examples, moment = self.examples, self.examples.moment
        first_columns, first = moment.stored("first_moment", "MIN")
        last_columns, last = moment.stored("last_moment", "MAX")
        owners = self._examples_owners
        query = f"""
            SELECT {select_list(*owners, *first_columns, *last_columns)}, MIN(entity) AS entity,
                COUNT(*) > COUNT({moment.at}) AS incomplete,
                MIN({moment.at}) < MAX({moment.at}) OR MIN({moment.width}) < MAX({moment.width})
                    AS several
            FROM {examples.rows if self.spec.link else examples.core}
            GROUP BY {", ".join(str(index + 1) for index in range(len(owners)))}"""
        kept = examples.kept(query)
        flags = f"SELECT bool_or(incomplete), bool_or(several) FROM {kept}"
        incomplete, several = examples.engine.row(flags)
        if self.engine.for_any_data:
            incomplete = several = True
        # The join is the whole cost of an audit, and each column that it carries adds to it.
        if not several:
            last, last_columns = first, first_columns
        if not (self.engine is examples.engine and self.engine.stores):
            needed = [column.name for column in (*owners, *first_columns, *last_columns)]
            kept = self._beside_records(kept, [*needed, "incomplete"] if incomplete else needed)
        return Moments(kept, first, last, "incomplete" if incomplete else "FALSE", last_columns)

    def _beside_records(self, moments: str, columns: list[str]) -> str:
        """Those columns and `entity`. PostgreSQL is sent them with each query, so none is spare."""
        selected = ", ".join(dict.fromkeys(columns))
        if self.spec.link:
            return self.brought(self.examples.engine, f"SELECT {selected}, entity FROM {moments}")
        sent = self.brought(self.examples.engine, f"SELECT {selected} FROM {moments}")
        return f"(SELECT *, CAST(owner_0 AS VARCHAR) AS entity FROM {sent})"

    @property
    def _examples_owners(self) -> list[Aliased]:
        return [Aliased(twin, f"owner_{index}") for index, (_, twin) in enumerate(self.owners)]

    def each_example(self, extra: Sequence[Aliased | str] = (), only: str = "TRUE") -> str:
        """Beside the records: `row_no`, `entity`, `owner_0`..., the moment, and `extra`.

        `extra` and `only`, which chooses among them, are SQL over `Examples.rows`.
        """
        examples = self.examples
        moment, _ = examples.moment.stored("moment")
        selected = select_list("row_no", "entity", *self._examples_owners, *moment, *extra)
        rows = examples.rows if self.spec.link or extra else examples.core
        return self.brought(examples.engine, f"SELECT {selected} FROM {rows} WHERE {only}")

    def brought(self, origin: Engine, query: str) -> str:
        """SQL beside the records for the result of a query on `origin`, which is run only once."""
        if (origin, query) not in self._brought:
            self._brought[origin, query] = self.engine.bring(origin, query)
        return self._brought[origin, query]

    @property
    def placeable(self) -> str:
        """SQL over the examples for: it has what records are held against."""
        needed = [twin for _, twin in self.owners] if self.spec.link else ["entity"]
        return " AND ".join(f"{sql} IS NOT NULL" for sql in ("moment", *needed))

    @cached_property
    def any_match(self) -> bool:
        """Whether the source is about these examples at all."""
        joined = f"{self.records()} JOIN {self.each_example()} USING ({self.owner_columns})"
        return self.engine.has_rows(joined)

    def near_match(self) -> tuple[str, str] | None:
        """An entity of the examples with no record, and a record's identifier that nearly matches it."""
        entity, unit = self.entity, self.examples.entity
        if not (entity and unit) or (entity.integer and unit.column.kind is Kind.INTEGER):
            return None
        theirs = self.engine.keep(f"SELECT DISTINCT {entity.text} AS found FROM {self.table.sql}")
        pairs = self.engine.rows(f"""
            SELECT entity, found FROM (SELECT DISTINCT entity FROM {self.each_example()})
            JOIN {theirs} ON {loose("found")} = {loose("entity")} WHERE entity <> found
                AND found NOT IN (SELECT entity FROM {self.each_example(only="entity IS NOT NULL")})
            ORDER BY 1, 2 LIMIT 1""")
        return (pairs[0][0], pairs[0][1]) if pairs else None

    def row_numbers(self, rows: str) -> str:
        """A query for `Examples.fetch`, from a relation that lies beside the records."""
        return f"SELECT row_no FROM {self.examples.engine.bring(self.engine, f'SELECT row_no FROM {rows}')}"

    @cached_property
    def examples_per_record(self) -> float:
        """How many examples a typical example shares its records with."""
        twins = ", ".join(twin for _, twin in self.owners)
        rows = self.examples.rows if self.spec.link else self.examples.core
        sizes = f"SELECT COUNT(*) AS n FROM {rows} WHERE {self.placeable} GROUP BY {twins}"
        return float(self.examples.engine.value(f"SELECT SUM(n * n) / SUM(n) FROM ({sizes})") or 1)

    def records(
        self,
        *keys: str,
        extra: Sequence[str] = (),
        numbered: bool = False,
        whole_pass: bool = False,
    ) -> str:
        """The rows with `owner_0`..., `record_by`, the times of availability and of `keys`, and `extra`."""
        selected: list[Aliased | str] = [*self.selected(*keys), *extra]
        owners = [sql for sql, _ in self.owners]
        if whole_pass and self.entity and self.entity.integer and not self.spec.link:
            owners = [self.engine.key_of_a_whole_pass(self.entity.sql)]
        selected += [f"{sql} AS owner_{index}" for index, sql in enumerate(owners)]
        if by := self.columns.get("by"):
            selected.append(f"{self.table.text(by, category=True)} AS record_by")
        return f"(SELECT *, {select_list(*selected)} FROM {self.table.numbered if numbered else self.table.sql})"

    @property
    def owner_columns(self) -> str:
        return ", ".join(f"owner_{index}" for index in range(len(self.owners)))

    def matched(self, *keys: str) -> str:
        """`records` beside their `moments`. No record appears twice."""
        return f"{self.records(*keys)} JOIN {self.moments.sql} USING ({self.owner_columns})"

    def whole_pass(self, beside: str, extra: Sequence[str] = ()) -> str:
        """`records` joined to a relation with their owners, for a query that groups all of them."""
        joined = self.engine.join_of_a_whole_pass(
            self.records(extra=extra, whole_pass=True), beside
        )
        rows = f"{joined} USING ({self.owner_columns})"
        is_costly = any(isinstance(stamp.width, WidthByRow) for stamp in self.stamps)
        return self.engine.computed_once(rows) if is_costly else rows

    def against_each_example(self, condition: str, *keys: str) -> str:
        """The records that meet `condition`, each beside the first `examples.moment` that fits."""
        records, owners = self.records(*keys), self.owner_columns
        # Records with one owner and the same times fare alike, so none needs a number of its own.
        times = enumerate(self.selected(*keys))
        filled = [Aliased(f"COALESCE({time.name}, -1)", f"stamp_{index}") for index, time in times]
        stamps = ", ".join(stamp.name for stamp in filled)
        records = f"(SELECT *, {select_list(*filled)} FROM {records})"
        first = select_list(*self.examples.moment.stored("moment", "MIN")[0])
        fitting = self.engine.keep(f"""
            SELECT {owners}, {stamps}, MIN(entity) AS entity, {first}
            FROM {records} JOIN {self.each_example()} USING ({owners})
            WHERE {condition} GROUP BY {owners}, {stamps}""")
        return f"(SELECT * FROM {records} JOIN {fitting} USING ({owners}, {stamps}))"

    def _link_targets(self) -> list[Column]:
        """The examples' column for each of `link`: the one of that name, or else the key's."""
        examples = self.examples
        by_name = [column for name in self.spec.link if (column := examples.table.find(name))]
        for columns in (by_name, examples.key_or_implied):
            if len(columns) == len(self.spec.link):
                return list(columns)
        raise InputError(
            f"events.{self.name}.link must name columns that {examples.table.label} has too, "
            "or one column for each of examples.key."
        )

    def linked(self, name: str, target: Column, key: str) -> tuple[str, str]:
        """SQL for the column `name` and for the examples' `target`, in terms that can be equated."""
        column, examples = self.table.column(name, key), self.examples
        if target == examples.time_column:
            linked, twin = self.time_in(column), examples.moment
        elif column.kind.temporal or target.kind.temporal:
            linked, twin = self.time_in(column), examples.time_in(target)
        else:
            identifier = settle_id(self.table, column)
            return identifier.sql, identifier.like(settle_id(examples.table, target).text)
        return TimeComparison(linked, twin).starts
