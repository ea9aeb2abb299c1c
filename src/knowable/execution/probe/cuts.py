"""What is taken away to leave the data as it stood at a moment."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable.engines import Column
from knowable.stats.variables import Floats, Mask
from knowable.study import Claim
from knowable.study.durations import DAY
from knowable.tables import Data
from knowable.tables.boundary import Held
from knowable.tables.embargo import boundary_for_lags
from knowable.tables.in_memory import label_times, moments, unit_numbers
from knowable.tables.times import INSTANT, WHOLE_DAY, Scale, Time, WidthByRow

from .frames import Edit
from .runs import EXAMPLES, Runner

Part = tuple[str, str | Column]
"""A table, and what of it is taken: "rows", "ends", "labels", or the unknown cells of one column."""


@dataclass(frozen=True, eq=False)
class Cut:
    """For each example, the time at which its side of the data is cut. Infinity cuts nothing."""

    records: Floats
    examples: Floats
    strangers: float
    """For the records of entities that have no example."""
    watched: Mask
    """The examples for which all that is taken was unknowable."""


def training_rows(data: Data) -> Mask | None:
    """With folds, those that train for the last one."""
    if not data.split or data.split.fault:
        return None
    sides = [*data.split.evaluations(ordered=False)][-1][0]
    query = f"SELECT row_no - 1 FROM {data.split.rows} WHERE side IN ({', '.join(map(str, sides))})"
    return np.isin(np.arange(data.examples.count), data.engine.arrow(query)[0])


class Cutter:
    def __init__(self, runner: Runner) -> None:
        self._runner, self._data = runner, runner.data
        self.times, self.entities = moments(runner.data), unit_numbers(runner.data, "entity")
        if not runner.data.examples.entity:
            self.entities = np.zeros_like(self.entities)
        self.training = training_rows(runner.data)
        claim, training = runner.data.study.claim, self.training
        apart = (
            training is not None
            and not np.isin(self.entities[~training], self.entities[training]).any()
        )
        # With no claim, the split says which is meant.
        self._for_strangers = claim is Claim.NEW_ENTITIES or (not claim and apart)
        self.blanks_labels = True
        """Otherwise unknown labels get other values, for code that leaves out examples with none."""
        self._last = self._spread(np.nan_to_num(self.times, nan=-np.inf))

    def each_at_its_own(self, chosen: Mask) -> Cut:
        """Cheap, and no proof: it also takes what other entities' examples could know."""
        times = self._spread(np.where(chosen, self.times, -np.inf))
        times[np.isinf(times)] = np.inf
        return Cut(times, times, np.inf, chosen)

    def sound(self, row: int) -> Cut:
        study, time = self._data.study, self.times[row]
        own, everywhere = self.entities == self.entities[row], np.full(len(self.times), time)
        trains = self.training is not None and self.training[row]
        if study.moment.shifted or trains:
            alone = np.where(own, time, np.inf)
            return Cut(alone, alone, np.inf, own & (self.times <= time))
        watched = (self.times <= time) & (True if self.training is None else ~self.training)
        if not self._for_strangers:
            return Cut(everywhere, everywhere, time, watched)
        # The model is fitted on other entities, whenever their examples are, and with their records.
        stay = ~own if self.training is None else self.training & ~own
        records = np.where(self._spread(stay * 1.0) > 0, np.maximum(self._last, time), time)
        return Cut(records, np.where(stay, np.inf, time), time, watched & ~stay)

    def parts(self, cut: Cut, days: int | None = None) -> dict[Part, Mask]:
        """The rows that each part loses. With `days`, only what lies more than that past day 0."""
        parts: dict[Part, Mask] = {}
        for name in self._data.study.events:
            parts |= self._of_source(name, cut, days)
        until = cut.examples if days is None else self._end_of_day(cut.examples, days)
        parts[EXAMPLES, "rows"] = self.times > until
        if self._label_columns():
            parts[EXAMPLES, "labels"] = self._open_labels(until, at_the_moment=days is None)
        for unknown in self._runner.unknown:
            if unknown.known_at is not None:
                its_own = (self.times >= cut.examples) & (days is None)
                parts[EXAMPLES, unknown.column] = unknown.rows & (
                    its_own | (unknown.known_at > until)
                )
        return {part: rows for part, rows in parts.items() if rows.any()}

    def edits(self, parts: dict[Part, Mask]) -> dict[str, Edit]:
        edits = {name: Edit() for name, _ in parts}
        for (name, what), rows in parts.items():
            if what == "rows":
                edits[name].removed = rows
            elif what == "ends":
                end = self._data.events(name).columns["end"]
                edits[name].cells[end] = self._runner.frames[name].blanked(end, rows)
            else:
                edits[name].cells |= self._unknown_cells(what, rows)
        return edits

    def with_ends_moved(
        self, name: str, rows: Mask, parts: dict[Part, Mask], *, later: bool
    ) -> dict[str, Edit] | None:
        """`parts` taken, and those ends a year later or at their own starts. None unless they are times."""
        events, frame = self._data.events(name), self._runner.frames[name]
        end, start = frame[events.columns["end"]], frame[events.columns["time"]]
        if not (pa.types.is_temporal(end.type) and pa.types.is_temporal(start.type)):
            return None
        stamps = end.cast(pa.timestamp("us")) if pa.types.is_date(end.type) else end
        other = pc.add(stamps, pa.scalar(400 * 86_400, pa.duration("s"))) if later else start
        edits = self.edits(parts)
        moved = pc.if_else(rows, other.cast(end.type, safe=False), end)
        edits.setdefault(name, Edit()).cells[events.columns["end"]] = moved
        return edits

    def _open_labels(self, until: Floats, *, at_the_moment: bool) -> Mask:
        """The labels that are not known by `until`, which is an example's moment or the end of a later day."""
        ends, deadlines = label_times(self._data, boundary_for_lags(self._data.study))
        if not at_the_moment:
            return (self.times > until) | (ends > until)
        order = np.argsort(self.times)
        example = order[np.searchsorted(self.times[order], until).clip(max=len(order) - 1)]
        still_open = np.isfinite(until) & (ends > deadlines[example])
        return np.asarray((self.times >= until) | still_open)

    def _label_columns(self) -> list[Column]:
        return [unknown.column for unknown in self._runner.unknown if unknown.known_at is None]

    def _unknown_cells(self, what: str | Column, rows: Mask) -> dict[Column, pa.ChunkedArray]:
        frame = self._runner.frames[EXAMPLES]
        columns = self._label_columns() if what == "labels" else [what]
        cells = {}
        for unknown in (unknown for unknown in self._runner.unknown if unknown.column in columns):
            column = unknown.column
            if what == "labels" and self.blanks_labels:
                cells[column] = frame.blanked(column, rows)
            else:
                cells[column] = frame.replaced(column, rows & unknown.rows, unknown.other)
        return cells

    def _of_source(self, name: str, cut: Cut, days: int | None) -> dict[Part, Mask]:
        events = self._data.events(name)
        never = 2**61

        def whole(times: Floats) -> np.ndarray:
            return np.nan_to_num(times, nan=never, posinf=never).astype(np.int64)

        attached = events.engine.attach_arrow(
            pa.table({"row": np.arange(len(self.times)) + 1, "at": whole(cut.records)})
        )
        owners = events.owner_columns
        cuts = f"""(SELECT {owners}, MAX(c1) AS own_cut FROM {events.each_example()}
            JOIN {attached.sql} ON row_no = c0 GROUP BY {owners})"""
        moment = self._data.examples.moment
        # Where only some moments are dates, the wider reading takes less, and so is the safe one.
        width = moment.width if isinstance(moment.width, int) else WidthByRow(str(WHOLE_DAY))
        at = f"NULLIF(COALESCE(own_cut, {whole(np.array([cut.strangers]))[0]}), {never})"
        moment = replace(moment, at=at, width=width, stored_wall=None)
        late, ends = events.refused(moment), ["end"] * ("end" in events.columns)
        still_open = Held(events.time("end"), moment).refused(events.boundary) if ends else "FALSE"
        if days is not None:
            moment = replace(moment, at=f"({self._end_of_day_sql(moment, days)})", width=INSTANT)
            late = " OR ".join(Held(stamp, moment).after for stamp in events.stamps)
            still_open = Held(events.time("end"), moment).after if ends else "FALSE"
        found = events.engine.arrow(f"""
            SELECT COALESCE({late}, FALSE), COALESCE({still_open}, FALSE)
            FROM {events.records(*ends, numbered=True)}
            LEFT JOIN {cuts} USING ({owners}) ORDER BY row_no""")
        gone, open_ended = (np.asarray(column) for column in found.columns)
        return {(name, "rows"): gone, (name, "ends"): open_ended & ~gone}

    @property
    def counts_days(self) -> bool:
        return self._data.examples.moment.scale is not Scale.NUMBER

    @staticmethod
    def _end_of_day(times: Floats, days: int) -> Floats:
        return np.asarray((np.floor(times / DAY) + days + 1) * DAY - 1)

    @staticmethod
    def _end_of_day_sql(moment: Time, days: int) -> str:
        return f"{moment.at} - ({moment.wall} % {DAY} + {DAY}) % {DAY} + {(days + 1) * DAY - 1}"

    def _spread(self, values: Floats) -> Floats:
        """Each entity's greatest value, on all of its rows."""
        greatest = np.full(len(values), -np.inf)
        np.maximum.at(greatest, self.entities, values)
        return greatest[self.entities]
