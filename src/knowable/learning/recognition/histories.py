"""A few examples' records in memory, on which thousands of recipes can be tried at once."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from knowable.engines import Column, Kind
from knowable.learning.variables import Floats, Ints, Mask
from knowable.study.recipes import Aggregate
from knowable.tables.boundary import Held
from knowable.tables.events import Events
from knowable.tables.recipes import Reach, value_of

_MOST_RECORDS, _MOST_PAIRS, _MOST_COLUMNS, _MOST_LABELS = 20_000, 1_000_000, 24, 20_000


class Histories:
    def __init__(
        self,
        events: Events,
        offset: int,
        rows: Ints,
        reaches: Sequence[Reach],
        conditions: Sequence[str],
        values: Sequence[Column],
    ) -> None:
        """`rows` count from 1. The `conditions` and `values` are fetched along with the usual ones."""
        self.events = events
        moment = events.examples.moment.plus(offset)
        held = Held(events.time(), moment)
        columns = list(dict.fromkeys([*values, *_plain_columns(events)[:_MOST_COLUMNS]]))
        cells = [
            *conditions,
            *(value_of(events, column) for column in columns),
            *(events.table.text(column, category=True) for column in columns),
        ]
        records = events.records(extra=[f"{sql} AS v{at}" for at, sql in enumerate(cells)])
        examples = events.each_example(only=f"row_no IN ({', '.join(map(str, rows))})")
        pairs = f"{records} JOIN {examples} USING ({events.owner_columns})"
        sizes = dict(events.engine.rows(f"SELECT row_no, COUNT(*) FROM {pairs} GROUP BY row_no"))
        counts = np.array([sizes.get(row, 0) for row in rows])
        fits = counts <= _MOST_RECORDS
        self.rows = set(rows[fits & (np.cumsum(counts * fits) <= _MOST_PAIRS)].tolist())
        record, start = held.starts
        selected = [
            "row_no",
            f"{start} - {record} - {held.record.width}",
            held.record.at,
            held.elapsed,
        ]
        selected += [reach.sql(events, moment) for reach in reaches]
        selected += [f"v{at}" for at in range(len(cells))]
        table = events.engine.arrow(f"""
            SELECT {", ".join(f"{sql} AS s{at}" for at, sql in enumerate(selected))} FROM {pairs}
            WHERE row_no IN ({", ".join(map(str, self.rows or [0]))})""").sort_by(
            [("s0", "ascending")]
        )
        fetched = iter(table.columns)
        self._row, self.age, self._time, self._offset = (
            np.asarray(next(fetched)).astype(float) for _ in range(4)
        )
        self.reached = np.array([next(fetched).fill_null(False) for _ in reaches], dtype=bool)
        self.meets = {sql: np.asarray(next(fetched).fill_null(False), bool) for sql in conditions}
        self._values = {column: next(fetched) for column in columns}
        self._texts = {column: next(fetched) for column in columns}
        self.labels = {
            column: pc.unique(texts.drop_null())[:_MOST_LABELS].to_pylist()
            for column, texts in self._texts.items()
            if not column.kind.floating
        }
        self.varying = [column for column in columns if self._changes(column)]

    def of(self, row: int) -> slice:
        return slice(*np.searchsorted(self._row, [row, row + 1]))

    def equal(self, column: Column, label: str) -> Mask:
        return np.asarray(pc.equal(self._texts[column], label).fill_null(False), bool)

    def values(self, column: Column | None) -> tuple[Floats, list[str]]:
        """Numbers, or positions in the sorted labels that come with them."""
        if column is None:
            return np.ones(len(self._row)), []
        if self.events.number(column):
            return np.asarray(self._values[column]).astype(float), []
        labels = pc.unique(self._values[column].drop_null()).sort()
        return np.asarray(pc.index_in(self._values[column], labels)).astype(
            float
        ), labels.to_pylist()

    def summarise(self, aggregate: Aggregate, part: slice, counted: Mask, values: Floats) -> Floats:
        """One example's feature, for each row of `counted`. A time since is in microseconds."""
        count = counted.sum(axis=1)
        if aggregate in ("count", "any"):
            return np.asarray(count if aggregate == "count" else count > 0, dtype=float)
        if not len(values):
            return np.full(len(counted), 0 if aggregate in ("sum", "distinct") else np.nan)
        if aggregate in ("sum", "mean"):
            total = np.asarray(counted @ np.nan_to_num(values), dtype=float)
            return total if aggregate == "sum" else total / np.where(count, count, np.nan)
        order = np.lexsort((values, self._time[part] if aggregate in ("first", "last") else values))
        if aggregate == "distinct":
            starts = np.unique(values[order], return_index=True)[1]
            seen = np.logical_or.reduceat(counted[:, order], starts, axis=1)
            return np.asarray(seen.sum(axis=1), dtype=float)
        if aggregate == "time-since-last":
            values = -self._offset[part]
            order = np.argsort(values)
        order = order[::-1] if aggregate in ("max", "last") else order
        return np.where(count, values[order][counted[:, order].argmax(axis=1)], np.nan)

    def _changes(self, column: Column) -> bool:
        """A value that an entity keeps for life reads no future, whichever record it is taken from."""
        values = self.values(column)[0]
        known = ~np.isnan(values)
        return bool(np.any((np.diff(values[known]) != 0) & (np.diff(self._row[known]) == 0)))


def _plain_columns(events: Events) -> list[Column]:
    first = [events.columns[key] for key in ("concept", "by") if key in events.columns]
    rest = (
        c for c in events.table.columns if c.kind is not Kind.OTHER and not events.identifies(c)
    )
    return list(dict.fromkeys([*first, *rest]))
