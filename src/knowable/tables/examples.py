"""The examples: one row for each prediction."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING, Literal

from knowable.engines import Aliased, Column, Kind, select_list
from knowable.errors import InputError
from knowable.study import Study
from knowable.study.units import as_names, unit_name
from knowable.tables.identifiers import refuse_rounded, settle_id, settle_unit
from knowable.tables.numbers import settle_numbers
from knowable.tables.table import Table
from knowable.tables.times import Time, settle_time

if TYPE_CHECKING:
    import pyarrow as pa

# What pandas, Arrow and readr call row labels that had no name.
_SAVED_INDEX = re.compile(r"Unnamed: 0(\.[0-9]+)*|__index_level_.*|\.\.\.1")
# What `to_sql`, `to_stata`, `reset_index` and R's writers call them. A feature may have such a name too.
_INDEX_NAMES = ("index", "level_0", "row_names", "rownames", "row.names")
# A judgement: it is below 1 since a few rows may be repeated.
_LEAST_SHARE_NUMBERED = 0.9


def is_saved_index(column: Column) -> bool:
    """Whether this is a row index that pandas or R wrote along with the data."""
    return bool(_SAVED_INDEX.fullmatch(column.name))


def _numbers_the_rows(table: Table, column: Column) -> bool:
    """Whether a file's column with a name such as `index` holds row numbers, and no measurement."""
    leading = takewhile(
        lambda c: c.name.lower() in _INDEX_NAMES or is_saved_index(c), table.columns
    )
    if not table.files or column not in leading:
        return False
    number = f"TRY_CAST({table.text(column)} AS DOUBLE)"
    whole, distinct, counting = table.engine.row(f"""
        SELECT bool_and(COALESCE(n >= 0 AND n = FLOOR(n), FALSE)), COUNT(DISTINCT n), COUNT_IF(step = 1)
        FROM (SELECT {number} AS n, {number} - LAG({number}) OVER (ORDER BY row_no) AS step
              FROM {table.numbered})""")
    # Sorted or filtered rows keep different numbers. Joined tables each count from the start.
    return bool(whole) and max(distinct, counting or 0) >= _LEAST_SHARE_NUMBERED * table.count


@dataclass(frozen=True)
class Unit:
    """Something that rows share, and the column of `Examples.core` that identifies it."""

    role: Literal["entity", "episode", "group"]
    columns: tuple[Column, ...]
    """Usually one. The values of several identify the unit together."""
    sql: str

    @property
    def column(self) -> Column:
        """The first of `columns`."""
        return self.columns[0]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def name(self) -> str:
        return unit_name(self.names)


class Examples:
    def __init__(self, table: Table, study: Study) -> None:
        self.spec = spec = study.examples
        self._zone = study.moment.zone
        self._times: dict[Column, Time] = {}
        self._kept: dict[str, str] = {}
        self.table, self._side_label = table, table.side_of_file
        self.engine = self.table.engine
        self.engine.will_read_often(table.sql)
        several = isinstance(spec.source, Mapping) and len(spec.source) > 1
        self.file_number = "part" if several else None
        """What to group `table` by, to keep the sides' separate files apart."""
        self.time_column = self._optional(spec.time, "time")
        self.targets = self._several(spec.labels, "target")
        self.target = self.targets[0] if self.targets else None
        """The only target, the first of several, or a survival target's event."""
        self.follow_up = self._optional(spec.follow_up, "target.time")
        self.sites = self._several(spec.sites, "site")
        self.site = self.sites[0] if self.sites else None
        """The site that `new-sites` holds out."""
        self.bins = {
            self.table.column(name, "a key of [columns]"): sorted_as
            for name, sorted_as in (study.columns or {}).items()
        }
        self.split_column = self._optional(spec.split, "split")
        self.key = self._several(spec.row_key, "key")
        self.entity = self._unit("entity", spec.entity_columns)
        self.episode = self._unit("episode", as_names(spec.episode))
        groups = dict.fromkeys(self._several(as_names(group), "groups") for group in spec.groups)
        self.groups = tuple(
            Unit("group", columns, f"group_{position}") for position, columns in enumerate(groups)
        )
        self.units = tuple(unit for unit in (self.entity, self.episode, *self.groups) if unit)
        self._reserved = self._named_elsewhere(study)
        self.saved_indexes: tuple[Column, ...] = ()
        """Row numbers that were saved with the table, and that the study does not mention."""
        self.features = self._features()
        if self.split_column:
            self._side_label = settle_id(self.table, self.split_column).text

    @cached_property
    def count(self) -> int:
        return self.engine.count(self.core)

    @cached_property
    def entity_count(self) -> int | None:
        query = f"SELECT COUNT(DISTINCT entity) FROM {self.core}"
        return int(self.engine.value(query)) if self.entity else None

    @property
    def outcome_columns(self) -> tuple[Column, ...]:
        """Each target, and a survival target's time."""
        return (*self.targets, *filter(None, [self.follow_up]))

    @property
    def unit_columns(self) -> tuple[Column, ...]:
        return tuple(column for unit in self.units for column in unit.columns)

    @property
    def key_or_implied(self) -> tuple[Column, ...]:
        """The key, or else the entity and the time, as far as they are declared."""
        entity = self.entity.columns if self.entity else ()
        return self.key or (*entity, *filter(None, [self.time_column]))

    @property
    def has_split(self) -> bool:
        return self._side_label is not None

    @property
    def moment(self) -> Time:
        """The moment of prediction, as a column of `core`."""
        return self.raw_moment.stored("moment")[1]

    @cached_property
    def raw_moment(self) -> Time:
        assert self.time_column
        return self.time_in(self.time_column)

    def time_in(self, column: Column) -> Time:
        """A column of times, as SQL over `table`. Settling one reads the table, so it is done once."""
        if column not in self._times:
            self._times[column] = settle_time(self.table, column, self._zone)
        return self._times[column]

    @cached_property
    def core(self) -> str:
        """A relation of the settled roles: `row_no`, `entity`, `moment`, `side_label`, and so on."""
        unknown = "CAST(NULL AS VARCHAR)"
        selected: list[Aliased | str] = ["row_no", f"{self._side_label or unknown} AS side_label"]
        selected += [f"{self._identify(unit)} AS {unit.sql}" for unit in self.units]
        if not self.entity:
            selected.append(f"{unknown} AS entity")
        if self.site:
            selected.append(f"{settle_id(self.table, self.site).text} AS site")
        if self.time_column:
            selected += self.raw_moment.stored("moment")[0]
        keys = {column: sql for column, sql in self.key_sql.items() if sql != "moment"}
        selected += [f"{settle_id(self.table, key).text} AS {sql}" for key, sql in keys.items()]
        core = self.engine.keep(f"SELECT {select_list(*selected)} FROM {self.table.numbered}")
        whole = {unit.column: unit.sql for unit in self.units if len(unit.columns) == 1}
        identifiers = whole | self.key_sql
        for column in dict.fromkeys((*self.unit_columns, *self.key)):
            if column.kind is not Kind.TEXT or identifiers.get(column) == "moment":
                continue
            place = self.table.place(column)
            if column in identifiers:
                refuse_rounded(self.engine, core, identifiers[column], place)
            else:
                refuse_rounded(self.engine, self.table.sql, self.table.text(column), place)
        return core

    @property
    def rows(self) -> str:
        """`core` with every column of `table`."""
        return f"(SELECT * FROM {self.core} JOIN {self.table.numbered} USING (row_no))"

    def kept(self, query: str) -> str:
        """`Engine.keep` for a query over the examples that each source asks for."""
        if query not in self._kept:
            self._kept[query] = self.engine.keep(query)
        return self._kept[query]

    @cached_property
    def key_sql(self) -> dict[Column, str]:
        """The column of `core` for each part of the key."""
        return {
            column: "moment" if column == self.time_column else f"key_{position}"
            for position, column in enumerate(self.key)
        }

    @cached_property
    def numbers(self) -> dict[Column, str]:
        """SQL for each column of `table` that holds numbers, however they are written."""
        return settle_numbers(self.table, self.table.columns)

    def number(self, column: Column) -> str | None:
        """SQL for this one column, if it holds numbers. It spares reading all the others."""
        if "numbers" in vars(self):
            return self.numbers.get(column)
        return settle_numbers(self.table, [column]).get(column)

    def content(self, column: Column) -> str:
        """SQL under which two spellings of one value are equal."""
        if column.kind is not Kind.TEXT:
            return column.sql
        return self.numbers.get(column) or self.table.text(column, category=True)

    def loose_content(self, column: Column) -> str:
        """Like `content`, but also across the formats of separate files."""
        content = self.content(column)
        if not self.file_number or column.kind is not Kind.TEXT:
            return content
        if column in self.numbers:
            # Spreadsheet cells arrive with nine decimals.
            return f"ROUND({content}, 9)"
        truths = "WHEN 'true' THEN '1' WHEN 'false' THEN '0'"
        return f"CASE lower({content}) {truths} ELSE {content} END"

    def fetch(self, row_numbers: str) -> "pa.Table":
        """The whole rows whose `row_no` the query `row_numbers` gives."""
        chosen = f"WHERE row_no IN ({row_numbers}) ORDER BY row_no"
        return self.table.fetch(f"FROM {self.table.numbered} {chosen}")

    def has_integers(self, unit: Unit) -> bool:
        """Whether the unit's identifiers are stored as integers, and so each has just one spelling."""
        is_whole_column = len(unit.columns) == 1 and self._pattern(unit) is None
        return is_whole_column and unit.column.kind is Kind.INTEGER

    def _identify(self, unit: Unit) -> str:
        return settle_unit(self.table, unit.columns, self._pattern(unit)).text

    def _pattern(self, unit: Unit) -> str | None:
        return self.spec.entity.pattern if self.spec.entity and unit.role == "entity" else None

    def _unit(self, role: Literal["entity", "episode"], names: tuple[str, ...]) -> Unit | None:
        return Unit(role, self._several(names, role), role) if names else None

    def _optional(self, name: str | None, key: str) -> Column | None:
        return None if name is None else self.table.column(name, f"examples.{key}")

    def _several(self, names: tuple[str, ...], key: str) -> tuple[Column, ...]:
        return tuple(dict.fromkeys(self.table.column(name, f"examples.{key}") for name in names))

    def _named_elsewhere(self, study: Study) -> list[Column]:
        """The columns that other sections of the study give a role, and so are no features."""
        columns = []
        for key in ("time", "observed_until", "labelled_at"):
            if isinstance(name := getattr(study.outcome, key), str):
                columns.append(self.table.column(name, f"outcome.{key}"))
        known = [self.table.find(spec.known) for spec in self.bins.values() if spec.known]
        columns += [column for column in known if column and column not in self.bins]
        # `build` numbers the episodes that it infers, in a column that the study does not name.
        inferred = study.population and study.population.episode_gap is not None
        if inferred and not self.spec.episode and (numbered := self.table.find("episode")):
            columns.append(numbered)
        return columns

    def _features(self) -> tuple[Column, ...]:
        if self.spec.features is not None:
            chosen = self._several(self.spec.features, "features")
            for column in self.outcome_columns:
                if column in chosen:
                    raise InputError(f"examples.features lists the target, {column.name!r}.")
            return chosen
        taken = {self.time_column, *self.outcome_columns, *self.sites, self.split_column}
        taken |= {*self.key, *self._reserved}
        taken |= {*self.unit_columns, *self._several(self.spec.ignore, "ignore")}
        rest = [column for column in self.table.columns if column not in taken]
        self.saved_indexes = tuple(
            column
            for column in rest
            if is_saved_index(column) or _numbers_the_rows(self.table, column)
        )
        return tuple(column for column in rest if column not in self.saved_indexes)
