"""Cuts the data back to how it stood at a moment, and runs the code on what is left."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from knowable.engines import Column
from knowable.stats.variables import Floats, Ints, Mask
from knowable.study import Claim
from knowable.study.durations import DAY
from knowable.tables import Data
from knowable.tables.boundary import TimeComparison
from knowable.tables.embargo import boundary_for_lags
from knowable.tables.in_memory import unit_numbers
from knowable.tables.row_times import label_times, moments
from knowable.tables.times import INSTANT, WHOLE_DAY, PeriodWidth, WidthByRow

from .comparing import Output, renumbered
from .frames import Edit
from .runs import EXAMPLES, Runner
from .unknown_columns import with_other_values

Part = tuple[str, str | Column]
"""A table, and what of it is taken: "rows", "ends", "labels", or the unknown cells of one column."""

Parts = dict[Part, Mask]
"""The rows that each part loses."""

LABELS: Part = (EXAMPLES, "labels")
EXAMPLE_ROWS: Part = (EXAMPLES, "rows")

# Stands for infinity among whole microseconds. It is past any real time, and exact as a float.
_NEVER = 2**61


@dataclass(frozen=True, eq=False)
class Cut:
    """The times after which data is taken away. Infinity takes nothing."""

    records: Floats
    """For each example, the time at which its entity's records are cut."""
    examples: Floats
    """For each example, the time at which it is cut itself: it is removed if it is later."""
    unmatched_records: float
    """The time at which the records of entities that have no example are cut."""
    tested: Mask
    """The examples whose features are compared after the cut."""


def training_rows(data: Data) -> Mask | None:
    """None if there is no usable split. With folds, the rows that train for the last one."""
    if not data.split or data.split.fault:
        return None
    # The internal score comes first, and what trains for it also trains for any external set.
    held_out = next(iter(data.split.test_sets().values()))[-1]
    sides = data.split.fitted_sides(held_out, ordered=False)
    query = f"SELECT row_no - 1 FROM {data.split.rows} WHERE side IN ({', '.join(map(str, sides))})"
    return np.isin(np.arange(data.examples.count), data.engine.arrow(query)[0])


class Cutter:
    """Chooses a `Cut`, works out the `Parts` that it takes, and runs the code without them."""

    def __init__(self, runner: Runner, limit: int) -> None:
        """It runs nothing more once the code has run `limit` times in all."""
        data, training = runner.data, training_rows(runner.data)
        self.runner, self._data, self.limit = runner, data, limit
        self.times, self.entities = moments(data), unit_numbers(data, "entity")
        if not data.examples.entity:
            self.entities = np.zeros_like(self.entities)
        self._has_split = training is not None
        self.training = np.zeros(len(self.times), dtype=bool) if training is None else training
        """With no split, no example is a training row."""
        self._for_new_entities = data.study.claim in (Claim.NEW_ENTITIES, Claim.NEW_SITES)
        if self._has_split and not data.study.claim:
            # With no claim, a split that keeps entities apart shows that new entities are meant.
            overlap = np.isin(self.entities[~self.training], self.entities[self.training])
            self._for_new_entities = not overlap.any()
        self._last_moments = self._entity_max(np.nan_to_num(self.times, nan=-np.inf))
        self._label_columns = [unknown for unknown in runner.unknown if unknown.known_at is None]
        self._blanks_labels = True
        """Otherwise unknown labels get other values, for code that leaves out examples with none."""
        self.removed_records = False
        """Whether any run has taken something from a source."""
        self.ran_out = False
        """Whether a run was wanted when none was left."""

    def screen(self, chosen: Mask) -> Cut:
        """Cuts each entity at the moment of its `chosen` example.

        This tests many examples in one run. It proves nothing, because it also takes records that
        the examples of other entities could have known.
        """
        times = self._entity_max(np.where(chosen, self.times, -np.inf))
        times[np.isinf(times)] = np.inf
        return Cut(times, times, np.inf, chosen)

    def sound(self, row: int) -> Cut:
        """Cuts at the moment of one example, and takes nothing that a tested example could know."""
        time, same_entity = self.times[row], self.entities == self.entities[row]
        if self._data.study.moment.shifted or self.training[row]:
            # Shifted dates cannot be compared between entities, and a fit may use all training rows.
            times = np.where(same_entity, time, np.inf)
            return Cut(times, times, np.inf, same_entity & (self.times <= time))
        tested = (self.times <= time) & ~self.training
        if not self._for_new_entities:
            times = np.full(len(self.times), time)
            return Cut(times, times, time, tested)
        # The model is fitted on other entities, so their examples stay, and the records behind them.
        kept = self.training & ~same_entity if self._has_split else ~same_entity
        of_kept_entity = np.isin(self.entities, self.entities[kept])
        records = np.where(of_kept_entity, np.maximum(self._last_moments, time), time)
        return Cut(records, np.where(kept, np.inf, time), time, tested & ~kept)

    def parts(self, cut: Cut, days: int | None = None) -> Parts:
        """What the cut takes. With `days`, it is made at the end of the day that many days later."""
        parts: Parts = {}
        for source in self._data.timed_sources:
            parts |= self._parts_of_source(source, cut, days)
        until = cut.examples
        if days is not None:
            until = (np.floor(until / DAY) + days + 1) * DAY - 1
        parts[EXAMPLE_ROWS] = self.times > until
        if self._label_columns:
            parts[LABELS] = self._unknown_labels(until, at_the_moment=days is None)
        for unknown in self.runner.unknown:
            if unknown.known_at is not None:
                not_yet_known = unknown.known_at > until
                if days is None:
                    not_yet_known |= self.times >= until
                parts[EXAMPLES, unknown.column] = unknown.rows & not_yet_known
        return {part: rows for part, rows in parts.items() if rows.any()}

    def edits(self, parts: Parts) -> dict[str, Edit]:
        edits = {table: Edit() for table, _ in parts}
        for (table, what), rows in parts.items():
            if what == "rows":
                edits[table].removed = rows
            elif what == "ends":
                end = self._data.events(table).columns["end"]
                edits[table].cells[end] = self.runner.frames[table].blanked(end, rows)
            else:
                edits[table].cells |= self._unknown_cells(what, rows)
        return edits

    def run(self, parts: Parts, what: str, reserve: int = 0) -> Output | None:
        """None if nothing is taken, if the code fails, or if no more than `reserve` runs are left."""
        if not parts:
            return None
        if self.runner.runs >= self.limit - reserve:
            self.ran_out = True
            return None
        if not (output := self.runner.run(self.edits(parts), what)):
            return None
        if self._blanks_labels and LABELS in parts:
            dropped = output.given & self.runner.baseline.returned & ~output.returned
            if dropped[parts[LABELS]].any():
                # To leave out the examples that have no label is no leak, so give them one.
                self._blanks_labels = False
                return self.run(parts, what, reserve)
        self.removed_records |= any(table != EXAMPLES for table, _ in parts)
        return output

    def moved(self, output: Output, feature: str, among: Mask) -> Mask:
        """Where the feature moved `among` some examples, unless its codes were only renumbered."""
        moved = self.runner.moved(output, feature) & among
        if moved.any() and renumbered(self.runner.baseline, output, feature, output.given):
            return np.zeros_like(moved)
        return moved

    def _unknown_labels(self, until: Floats, *, at_the_moment: bool) -> Mask:
        """The labels that are not known by `until`, which is an example's moment or the end of a later day."""
        ends, deadlines = label_times(self._data, boundary_for_lags(self._data.study))
        if not at_the_moment:
            return (self.times > until) | (ends > until)
        # The deadline that applies is that of the example at whose moment the cut is made.
        order = np.argsort(self.times)
        example = order[np.searchsorted(self.times[order], until).clip(max=len(order) - 1)]
        still_open = np.isfinite(until) & (ends > deadlines[example])
        return np.asarray((self.times >= until) | still_open)

    def _unknown_cells(self, what: str | Column, rows: Mask) -> dict[Column, pa.ChunkedArray]:
        """`what` is one column, or "labels" for all of the columns that come with the label."""
        frame, columns = self.runner.examples, self._label_columns
        if what != "labels":
            columns = [unknown for unknown in self.runner.unknown if unknown.column == what]
        elif self._blanks_labels:
            return {unknown.column: frame.blanked(unknown.column, rows) for unknown in columns}
        return with_other_values(frame, columns, rows)

    def _parts_of_source(self, source: str, cut: Cut, days: int | None) -> Parts:
        """The records that are not available at the cut, and the end times that are still to come."""
        events, moment = self._data.events(source), self._data.examples.moment
        times = pa.table({"row": np.arange(len(self.times)) + 1, "at": _as_integers(cut.records)})
        owners = events.owner_columns
        cuts = f"""(SELECT {owners}, MAX(c1) AS own_cut FROM {events.each_example()}
            JOIN {events.engine.attach_arrow(times).sql} ON row_no = c0 GROUP BY {owners})"""
        # Where only some moments are dates, the wider reading takes less, and so is the safe one.
        width = moment.width if isinstance(moment.width, int) else WidthByRow(str(WHOLE_DAY))
        cut_time = f"NULLIF(COALESCE(own_cut, {_as_integers(cut.unmatched_records)}), {_NEVER})"
        if isinstance(moment.width, PeriodWidth):
            width = moment.width.starting_at(cut_time)
        moment = replace(moment, at=cut_time, width=width, stored_wall=None)
        ends = ["end"] if "end" in events.columns else []
        if days is None:
            late = events.refused(moment)
            is_open = (
                TimeComparison(events.time("end"), moment).refused(events.boundary)
                if ends
                else "FALSE"
            )
        else:
            midnight = f"{moment.at} - ({moment.wall} % {DAY} + {DAY}) % {DAY}"
            moment = replace(moment, at=f"({midnight} + {(days + 1) * DAY - 1})", width=INSTANT)
            late = " OR ".join(TimeComparison(stamp, moment).after for stamp in events.stamps)
            is_open = TimeComparison(events.time("end"), moment).after if ends else "FALSE"
        flags = events.engine.arrow(f"""
            SELECT COALESCE({late}, FALSE), COALESCE({is_open}, FALSE)
            FROM {events.records(*ends, numbered=True)}
            LEFT JOIN {cuts} USING ({owners}) ORDER BY row_no""")
        removed, still_open = map(np.asarray, flags.columns)
        return {(source, "rows"): removed, (source, "ends"): still_open & ~removed}

    def _entity_max(self, values: Floats) -> Floats:
        """Each entity's greatest value, on all of its rows."""
        greatest = np.full(len(values), -np.inf)
        np.maximum.at(greatest, self.entities, values)
        return greatest[self.entities]


def _as_integers(times: Floats | float) -> Ints:
    return np.asarray(np.nan_to_num(times, nan=_NEVER, posinf=_NEVER), dtype=np.int64)
