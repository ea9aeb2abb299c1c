"""The signs by which a moment can give the label away, for `label-dependent-moment`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knowable.engines import Column, Engine, Kind
from knowable.errors import InputError
from knowable.findings import Length, Name, Text
from knowable.stats.variables import Floats, Mask, renumber
from knowable.study.durations import DAY, HOUR, MINUTE, SECOND
from knowable.tables import Data
from knowable.tables.boundary import TimeComparison
from knowable.tables.in_memory import typed, unit_numbers
from knowable.tables.labels import time_of
from knowable.tables.observation import observation
from knowable.tables.row_times import moments, on_each_row
from knowable.tables.sums import as_floats
from knowable.tables.times import Scale, Time, settle_time

# The shares of cases and of controls that show a sign must differ by more than this. It is a
# judgement: lower flags outcomes that are merely seasonal or drifting, and higher misses a rule
# that dated only part of one class.
_LEAST_DIFFERENCE = 0.6
# Outcomes do follow the hour, the weekday and the season, so those must all but separate the classes.
_LEAST_CALENDAR_DIFFERENCE = 0.9
# A missing moment needs no large difference if one class lacks it at most this often for each time
# in the other, since it then nearly names the class. The ratio is a judgement.
_ONE_SIDED = 0.05
# Cases may well have shorter histories, or fall silent. Only a rule leaves as few as this share of
# them beyond a line that most controls pass.
_MOST_BEYOND_A_CUT = 0.01
# Rows follow a schedule if this share of the steps between them are about as long as the usual one.
# Working days, with their weekends, reach it.
_ON_SCHEDULE = 0.7
# A step is about as long as the usual one within this share of it, as February is beside January.
_STEPS_VARY = 0.12
# Chi-square for each degree of freedom, in the table of moments by class, is 0 for matched sets and
# about 1 where the label is independent of the moment. Half allows for sets that have lost a few rows.
_MOST_DISPERSION_IF_MATCHED = 0.5
# With this many moments, independent labels fall below that less than 3 times in 100.
_FEWEST_MATCHED_SETS = 25
# A fixed number of months varies by up to three days.
_SHORTEST_MONTH, _MONTHS_VARY = 28 * DAY, 3 * DAY


@dataclass(frozen=True, eq=False)
class Sign:
    says: Text
    """Completes "The moment ..."."""
    rows: Mask
    least_difference: float = _LEAST_DIFFERENCE
    """How far the shares of cases and of controls that show it must differ."""


class MomentSigns:
    def __init__(self, data: Data, cases: Mask, controls: Mask) -> None:
        self.data, self.cases, self.controls = data, cases, controls
        self.moments = moments(data)

    def __iter__(self) -> Iterator[Sign]:
        """The plainest signs come first."""
        missing = np.isnan(self.moments)
        lower, higher = sorted([missing[self.cases].mean(), missing[self.controls].mean()])
        yield Sign(
            Text("is missing"), missing, 0 if lower <= _ONE_SIDED * higher else _LEAST_DIFFERENCE
        )
        yield from self._one_value("is one and the same", self.moments)
        is_dated = self.data.examples.moment.scale is Scale.CALENDAR
        if is_dated:
            yield from self._calendar()
        yield from self._declared_times()
        if is_dated and not self._is_scheduled:
            yield from self._other_dates()
        dated = [self.moments[rows & ~missing] for rows in (self.cases, self.controls)]
        if all(map(len, dated)) and not self._is_censoring(*dated):
            middle = np.mean([times.mean() for times in dated])
            yield Sign(Text("is in the later period"), self.moments > middle)
        yield from self._own_rows()
        for name in self.data.timed_sources:
            yield from self._records(name)

    def _is_censoring(self, of_cases: Floats, of_controls: Floats) -> bool:
        """Those who entered late had less time for the event, and a survival target allows for that."""
        return bool(self.data.examples.follow_up and of_cases.mean() < of_controls.mean())

    def _one_value(self, says: str, values: Floats) -> Iterator[Sign]:
        for rows in (self.cases, self.controls):
            levels, counts = np.unique(values[rows & ~np.isnan(values)], return_counts=True)
            if len(levels):
                yield Sign(Text(says), values == levels[counts.argmax()])

    def _calendar(self) -> Iterator[Sign]:
        wall = on_each_row(self.data, self.data.examples.moment.wall)
        clock, days = wall % DAY, wall // DAY
        dates = np.nan_to_num(days).astype("datetime64[D]")
        months = dates.astype("datetime64[M]")
        # Adding this leaves a row with no moment empty.
        undated = 0 * days
        day_of_month = (dates - months).astype(float) + undated
        month = months.astype(float) % 12 + undated
        yield Sign(Text("is at midnight"), clock == 0)
        yield Sign(Text("is on the first of a month"), day_of_month == 0)
        if self._is_scheduled:
            # Nobody chose these moments. A label that follows the clock is then a fact of the world.
            return
        yield Sign(
            Text("is on the last day of a month"), (dates + 1).astype("datetime64[M]") > months
        )
        yield from self._one_value("is at one time of day", clock)
        yield Sign(Text("is on the hour"), clock % HOUR == 0)
        yield Sign(Text("is on a whole minute"), clock % MINUTE == 0)
        yield Sign(Text("is on a whole second"), clock % SECOND == 0)
        yield from self._one_value("is on one day of the month", day_of_month)
        parts = {"days of the week": days % 7, "hours of the day": clock // HOUR}
        parts |= {"months of the year": month, "days of the month": day_of_month}
        for name, values in parts.items():
            codes = np.nan_to_num(values, nan=31).astype(np.intp)
            shares = [
                np.bincount(codes[rows], minlength=32) / rows.sum()
                for rows in (self.cases, self.controls)
            ]
            says = Text("is in certain {name}", name=name)
            yield Sign(says, (shares[0] > shares[1])[codes], _LEAST_CALENDAR_DIFFERENCE)
            for share in shares:
                if share.max() > _LEAST_CALENDAR_DIFFERENCE:
                    yield Sign(Text("is in one of the {name}", name=name), codes == share.argmax())

    def _declared_times(self) -> Iterator[Sign]:
        data, spec = self.data, self.data.study.outcome
        # On a schedule, a case's outcome is always within one step of its moment.
        if isinstance(spec.time, str) and not self._is_scheduled:
            offsets = self._offsets(time_of(data, "time"))
            yield from self._fixed(Text("the outcome"), offsets, self.cases)
            yield from self._fixed(Text("the outcome"), offsets, self.controls)
        if (seen := observation(data)) and seen.differs_by_row:
            offsets = self._offsets(seen.until, seen.beside(data.examples.rows))
            yield from self._before_an_end(Text("the end of observation"), offsets)

    def _other_dates(self) -> Iterator[Sign]:
        """The table's other dates, whether or not they are features, such as that of a diagnosis."""
        examples = self.data.examples
        for column in examples.table.columns:
            if column != examples.time_column and self._holds_dates(column):
                try:
                    time = settle_time(examples.table, column, self.data.study.moment.zone)
                    offsets = self._offsets(time)
                except InputError:
                    # Its clock is not the moment's, and the study did not ask for the comparison.
                    continue
                yield from self._fixed(Text("{name}", name=Name(column.name)), offsets, self.cases)

    def _holds_dates(self, column: Column) -> bool:
        could_be = column.kind.temporal or column.kind is Kind.TEXT
        is_unit = column in self.data.examples.unit_columns
        return could_be and not is_unit and typed(self.data, column).kind == "time"

    def _offsets(self, time: Time, rows: str | None = None) -> Floats:
        examples = self.data.examples
        offset = TimeComparison(time, examples.moment).offset
        (offsets,) = self._by_row(
            examples.engine, f"SELECT row_no, {offset} AS ahead FROM {rows or examples.rows}"
        )
        return offsets

    def _by_row(self, engine: Engine, query: str) -> list[Floats]:
        """The columns of a query that starts with `row_no`, on every example. NaN where it has no row."""
        numbers, *columns = engine.arrow(query).columns
        placed = np.full((len(columns), len(self.moments)), np.nan)
        cells = [as_floats(column) for column in columns]
        placed[:, np.asarray(numbers).astype(np.intp) - 1] = cells
        return list(placed)

    def _fixed(self, what: Text, offsets: Floats, rows: Mask) -> Iterator[Sign]:
        """Whether `rows` have their moment at `what`, or a fixed time before it."""
        usual = _usual(offsets[rows])
        # Matched cases are dated from their outcome by design, and their controls share those dates.
        if not usual >= 0 or (rows is self.cases and self._is_matched):
            return
        others = ~rows & (self.cases | self.controls)
        says = Text("is a fixed time before {what}" if usual else "is that of {what}", what=what)
        for slack in (0, _MONTHS_VARY)[: 1 + (usual >= _SHORTEST_MONTH)]:
            shown = np.abs(offsets - usual) <= slack
            if shown[rows].mean() > shown[others].mean():
                yield Sign(says, shown)

    def _before_an_end(self, what: Text, offsets: Floats) -> Iterator[Sign]:
        yield from self._fixed(what, offsets, self.cases)
        # Follow-up of a fixed length ends early for cases, and that says nothing of their moments.
        if not np.mean(offsets[self.cases] <= _usual(offsets[self.controls])) > 1 - _ONE_SIDED:
            yield from self._fixed(what, offsets, self.controls)

    def _own_rows(self) -> Iterator[Sign]:
        """Where an entity has one label on many rows, those rows are its history."""
        if not self.data.examples.entity or self._are_risk_sets:
            return
        entity = renumber(unit_numbers(self.data, "entity"))
        has_both = (np.bincount(entity, self.cases) > 0) & (np.bincount(entity, self.controls) > 0)
        if has_both.any():
            return
        first, last = np.full((2, entity.max() + 1), np.nan)
        np.fmin.at(first, entity, self.moments)
        np.fmax.at(last, entity, self.moments)
        says = "is of an entity whose rows span {length} or less"
        yield from self._cut(says, (last - first)[entity])

    def _records(self, name: str) -> Iterator[Sign]:
        held = TimeComparison(self.data.events(name).by_day.time(), self.data.examples.moment)
        engine, pairs = self.data.scan(name).extremes()
        earlier = f"CASE WHEN {held.before} THEN {held.offset} END"
        first, latest_known, last = self._by_row(
            engine,
            f"""SELECT row_no, MIN({earlier}) AS first_known, MAX({earlier}) AS latest_known,
                MAX({held.offset}) AS latest FROM {pairs} GROUP BY row_no""",
        )
        # The records of the outcome itself begin and end with it.
        is_outcome = name == self.data.study.outcome.from_
        if self._is_scheduled and is_outcome:
            return
        source = Name(name)
        if not self._is_scheduled and np.any(last > 0):
            yield from self._before_an_end(Text("the last record in {source}", source=source), last)
        if not (is_outcome or self._are_risk_sets):
            says = "comes after a history in {source} of {length} or less"
            yield from self._cut(says, -first, source=source)
            says = "comes {length} or more after the latest earlier record in {source}"
            yield from self._cut(says, latest_known, source=source)

    def _cut(self, says: str, lengths: Floats, **names: Name) -> Iterator[Sign]:
        """Whether one class has hardly a length above a line, and most of the other does."""
        for rows, others in ((self.cases, self.controls), (self.controls, self.cases)):
            known = lengths[rows & ~np.isnan(lengths)]
            if not len(known):
                continue
            line = np.quantile(known, 1 - _MOST_BEYOND_A_CUT, method="higher")
            # The line is drawn at the class's own extreme, which a few rows would put anywhere.
            if np.mean(lengths[others] > line) > _LEAST_DIFFERENCE + 1.5 / np.sqrt(len(known)):
                yield Sign(Text(says, length=Length(int(abs(line))), **names), lengths <= line)

    @property
    def _declares_controls(self) -> bool:
        population = self.data.study.population
        return bool(population and population.controls)

    @property
    def _are_risk_sets(self) -> bool:
        """One rule admitted both classes, so if cases have shorter histories, the risk comes early."""
        return self._declares_controls and self._is_matched

    @cached_property
    def _is_matched(self) -> bool:
        """Whether each moment has the same share of cases, more exactly than chance would give."""
        rows = (self.cases | self.controls) & ~np.isnan(self.moments)
        _, moment, sizes = np.unique(self.moments[rows], return_inverse=True, return_counts=True)
        fewest = 2 if self._declares_controls else _FEWEST_MATCHED_SETS
        if len(sizes) < fewest or not 0 < (share := self.cases[rows].mean()) < 1:
            return False
        excess = np.bincount(moment, self.cases[rows]) - sizes * share
        chi_square = np.sum(excess**2 / (sizes * share * (1 - share)))
        return bool(chi_square / (len(sizes) - 1) < _MOST_DISPERSION_IF_MATCHED)

    @cached_property
    def _is_scheduled(self) -> bool:
        """Whether the rows come at even steps, in each entity or in the table as a whole."""
        dated = np.flatnonzero(~np.isnan(self.moments))
        entity = np.zeros(len(dated), dtype=np.intp)
        if self.data.examples.entity:
            entity = unit_numbers(self.data, "entity")[dated]
        order = np.lexsort((self.moments[dated], entity))
        steps = np.diff(self.moments[dated][order])[np.diff(entity[order]) == 0]
        # Without an entity, a date that many rows share is no sign of a schedule.
        if len(steps) < len(dated) / 2 or not np.median(steps) > 0:
            return False
        return bool(np.mean(np.isclose(steps, np.median(steps), rtol=_STEPS_VARY)) >= _ON_SCHEDULE)


def _usual(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(np.quantile(known, 0.5, method="lower")) if len(known) else np.nan
