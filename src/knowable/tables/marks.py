"""What limits a recipe to one stay: a time of each example's own, or an identifier that it shares.

A `Mark` or a `Same` needs columns beside the examples, which `with_marks` adds.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Literal

from knowable.engines import Engine, select_list
from knowable.errors import InputError
from knowable.findings import Name, Text, in_words
from knowable.study.recipes import Drawing
from knowable.tables.boundary import TimeComparison, including_moment
from knowable.tables.data import Data
from knowable.tables.events import Events
from knowable.tables.recipe_words import describe_mark
from knowable.tables.times import Time

Side = Literal["since", "until"]


@dataclass(frozen=True)
class Mark:
    """A time for each example, at which a recipe's records begin or end. Both ends count."""

    side: Side
    column: str
    """Where `with_marks` stores it. Two marks that say the same have the same name."""
    spec: str | Drawing = field(compare=False)
    """As a study would declare it."""
    time: Time = field(compare=False, repr=False)
    engine: Engine = field(compare=False, repr=False)
    query: str = field(compare=False, repr=False)
    """On `engine`, for `row_no` and the columns of `time`."""
    words: str = field(default="", compare=False)
    """For one that no study can declare, and whose `spec` is therefore empty."""

    @classmethod
    def of(
        cls, owner: Data | Events, spec: str | Drawing, side: Side, offset: int = 0, key: str = ""
    ) -> "Mark":
        """`offset` moves the moment that a drawing is held against. `key` is for messages."""
        examples, key = owner.examples, key or side
        if isinstance(spec, str):
            column = examples.table.column(spec, key)
            name = _column_name(side, column.name)
            stored, time = examples.time_in(column).stored(name)
            query = f"SELECT row_no, {select_list(*stored)} FROM {examples.table.numbered}"
            return cls(side, name, spec, time, examples.engine, query)
        if isinstance(owner, Events):
            source = owner.sibling(spec.from_ or owner.name, f"{key}.from")
        elif spec.from_:
            source = owner.events(spec.from_)
        else:
            raise InputError(f"{key}.from is required.")
        where = source.where(spec.where, f"{key}.where")
        name = _column_name(side, source.name, where, offset)
        time, query = _drawn(source, where, side, offset, name)
        return cls(side, name, spec, time, source.engine, query)

    @property
    def in_words(self) -> Text:
        """Such as "since `admittime`"."""
        return Text(self.words) if self.words else describe_mark(self.spec, self.side)

    def admits(self, events: Events) -> str:
        """SQL on a record beside an example, for: it lies on the right side of the mark."""
        held = TimeComparison(events.time(), self.time)
        if self.side == "since":
            return f"(NOT {held.before})"
        return f"({self.time.at} IS NULL OR NOT {held.after})"


@dataclass(frozen=True)
class Same:
    """A column that the records share with the examples, such as the number of the admission."""

    name: str
    column: str = field(compare=False)
    of_record: str = field(compare=False, repr=False)
    """SQL over the source's own columns, which `Events.records` always has."""
    engine: Engine = field(compare=False, repr=False)
    query: str = field(compare=False, repr=False)

    @classmethod
    def of(cls, events: Events, name: str, key: str = "same") -> "Same":
        examples, column = events.examples, _column_name("same", events.name, name)
        of_record, of_example = events.linked(name, examples.table.column(name, key), key)
        query = f"SELECT row_no, {of_example} AS {column} FROM {examples.rows}"
        return cls(name, column, of_record, examples.engine, query)

    @property
    def in_words(self) -> Text:
        return Text("with the same {name}", name=Name(self.name))

    def admits(self, events: Events) -> str:
        """SQL on a record beside an example, for: both have the same value, and it is not missing."""
        return f"({self.of_record} = {self.column})"


def with_marks(events: Events, examples: str, marks: Iterable[Mark | Same | None]) -> str:
    """`examples`, a relation from `Events.each_example`, with the columns that `admits` needs."""
    queries = {mark.column: (mark.engine, mark.query) for mark in marks if mark}
    if not queries:
        return examples
    joins = (f"LEFT JOIN {events.brought(*query)} USING (row_no)" for query in queries.values())
    return f"(SELECT * FROM {examples} {' '.join(joins)})"


def _column_name(kind: str, *meaning: object) -> str:
    return f"{kind}_{sha256(repr(meaning).encode()).hexdigest()[:12]}"


def _drawn(source: Events, where: str, side: Side, offset: int, name: str) -> tuple[Time, str]:
    """The time of the one record that marks each example, and the query that stores it as `name`."""
    if doubt := source.midnight_doubt:
        raise InputError(in_words(doubt))
    moment, time = source.examples.moment.plus(offset), source.time()
    held, keys = TimeComparison(time, moment), []
    latest_first = f"{time.at} DESC, {time.at} + {time.width} DESC"
    if side == "since":
        # A record that is not yet known must not start the window, or it would show in the feature.
        fits, order = source.allowed(moment, including_moment(source.boundary)), latest_first
    elif source.spec.end:
        time, keys = source.time("end"), ["end"]
        is_open = f"{time.at} IS NULL"
        fits = f"NOT {held.after} AND ({is_open} OR NOT {TimeComparison(time, moment).before})"
        # Of stays that overlap, it is the one that `since` takes.
        order = f"{latest_first}, CASE WHEN {is_open} THEN 0 ELSE 1 END, {time.at} DESC"
    else:
        fits, order = f"NOT {held.before}", f"{time.at}, {time.at} + {time.width}"
    stored, marked = time.stored(name)
    records = source.records(*keys, extra=[f"{where} AS is_drawn"])
    query = f"""
        SELECT row_no, {", ".join(column.name for column in stored)} FROM (
            SELECT row_no, {select_list(*stored)},
                ROW_NUMBER() OVER (PARTITION BY row_no ORDER BY {order}) AS nth
            FROM {records} JOIN {source.each_example()} USING ({source.owner_columns})
            WHERE is_drawn AND {fits})
        WHERE nth = 1"""
    return marked, query
