"""One pass over a source, which marks every record and keeps only the counts."""

from collections import Counter
from dataclasses import dataclass
from enum import IntFlag, auto
from functools import cached_property

from knowable.engines import Engine, select_list
from knowable.study import Boundary
from knowable.tables.boundary import TimeComparison
from knowable.tables.events import Events
from knowable.tables.identifiers import loose, refuse_rounded
from knowable.tables.times import WHOLE_DAY, Time


class RecordMark(IntFlag):
    """What is true of a record. One that is before its moment and allowed has no mark."""

    AT = auto()
    AFTER = auto()
    LATE = auto()
    DAY_ZERO = auto()
    """Late, and dated on the moment's own day."""
    DELAYED = auto()
    """Late, though it happened in time."""
    UNORDERED = auto()
    """On the moment's day, with no time of day to say which came first."""
    UNATTRIBUTED = auto()
    """It is late for only some of its entity's examples, or one of those has no moment."""
    UNDATED = auto()
    NO_MOMENT = auto()
    STALE = auto()
    """Older than the study's history, for every example of its entity."""
    STALE_FOR_SOME = auto()
    AGELESS = auto()
    """It has no time to hold against the history."""


UNCOMPARED = (
    RecordMark.UNDATED | RecordMark.UNATTRIBUTED | RecordMark.NO_MOMENT | RecordMark.UNORDERED
)
"""The marks of a record that has an example, and yet is neither surely late nor surely in time."""


def marked(marks: RecordMark) -> str:
    """SQL for: the row has any of `marks`."""
    return f"(marks & {marks.value}) <> 0"


@dataclass(frozen=True)
class UnmatchedRecords:
    """Records that belong to no example."""

    unmatched: int = 0
    unlinked: int = 0
    unidentified: int = 0
    near: int = 0
    """Those whose entity is in the cohort but for case or leading zeros."""
    uncompared: int = 0
    """Those that may be some example's after all."""
    near_pairs: str | None = None
    """A relation of `found`, `resembles` and `records`."""


class EventScan:
    def __init__(self, events: Events, local: Engine) -> None:
        self.events = events
        self.engine = events.engine if events.engine.stores else local
        """Holds the counts. A warehouse that can keep nothing would scan the records for each use."""

    @cached_property
    def marked_records(self) -> str:
        return _with_marks(self.events, self.events.matched())

    @cached_property
    def groups(self) -> str:
        """A relation of `entity`, `record_by`, `marks` and `records`."""
        events = self.events.by_day
        records = _with_marks(events, events.whole_pass(events.moments.sql))
        if self._notes_extremes:
            time = events.time().at
            counts = f"""
                SELECT CAST(owner_0 AS VARCHAR) AS entity, marks, COUNT(*) AS records,
                    MIN({time}) AS earliest, MAX({time}) AS latest
                FROM {records} GROUP BY owner_0, marks"""
            brought = self.engine.bring(events.engine, counts)
            return f"(SELECT *, CAST(NULL AS VARCHAR) AS record_by FROM {brought})"
        by = "record_by" if "by" in events.columns else "CAST(NULL AS VARCHAR)"
        # Unmarked records, nearly all of them, fall into one group, and carry no text to it.
        owner = "entity" if events.spec.link else "owner_0"
        counts = f"""
            SELECT CAST(who AS VARCHAR) AS entity, {by} AS record_by, marks, COUNT(*) AS records
            FROM (SELECT *, CASE WHEN marks > 0 THEN {owner} END AS who FROM {records})
            GROUP BY who, marks{", record_by" if by == "record_by" else ""}"""
        return self.engine.bring(events.engine, counts)

    @cached_property
    def _notes_extremes(self) -> bool:
        """Whether `groups` has the times behind `extremes`, which spares a warehouse another pass.

        A group must then lie wholly before its entity's one moment, or wholly not.
        """
        events = self.events.by_day
        is_warehouse = not (events.engine.keeps_order or events.engine.for_any_data)
        # Only a comparison of cases with controls asks for them.
        if not (is_warehouse and events.examples.target) or events.spec.link or events.spec.by:
            return False
        has_one_time = events.stamps == (events.time(),) and len(events.selected()) == 1
        return has_one_time and events.moments.one_each and not events.midnight_doubt

    def extremes(self) -> tuple[Engine, str]:
        """Records of `events.by_day` beside each example's `row_no` and moment, and where they lie.

        Among them are its first and last before the moment, and its last of all.
        """
        events, examples = self.events.by_day, self.events.examples
        if not self._notes_extremes:
            return events.engine, events.whole_pass(events.each_example())
        ends = " UNION ALL ".join(
            f"SELECT entity, {end} AS {events.time().at} FROM {self.groups}"
            for end in ("earliest", "latest")
        )
        moments = select_list("row_no", "entity", *examples.moment.stored("moment")[0])
        each = self.engine.bring(examples.engine, f"SELECT {moments} FROM {examples.core}")
        return self.engine, f"({ends}) JOIN {each} USING (entity)"

    @cached_property
    def _totals(self) -> Counter[int]:
        query = f"SELECT marks, SUM(records) FROM {self.groups} GROUP BY marks"
        return Counter(dict(self.engine.rows(query)))

    @property
    def matched(self) -> int:
        return self._totals.total()

    def records(self, marks: RecordMark) -> int:
        """How many records have any of `marks`."""
        return sum(count for present, count in self._totals.items() if present & marks)

    def entities(self, marks: RecordMark) -> int:
        query = f"SELECT COUNT(DISTINCT entity) FROM {self.groups} WHERE {marked(marks)}"
        return int(self.engine.value(query))

    @cached_property
    def strays(self) -> UnmatchedRecords:
        if self._all_matched:
            return UnmatchedRecords()
        counts = self.engine.named_counts(f"SELECT * FROM {self.stray_counts}")
        pairs = self._unknown_ids and f"(SELECT * FROM {self._unknown_ids} WHERE found IS NOT NULL)"
        return UnmatchedRecords(**counts, near_pairs=pairs)

    @cached_property
    def stray_counts(self) -> str:
        """One row with the counts of `UnmatchedRecords`."""
        events = self.events
        # Queries that are printed will be run on other rows, so they cannot take today's count.
        counted = f"(SELECT COUNT(*) FROM {events.table.sql})"
        total = counted if events.engine.for_any_data else events.count
        sums = f"""(SELECT COALESCE(SUM(records), 0) AS matched, {total} - COALESCE(SUM(records), 0) AS outside
            FROM {self.groups})"""
        nameless = near = "0"
        if ids := self._unknown_ids:
            records = f"SELECT COALESCE(SUM(records), 0) FROM {ids}"
            nameless = f"({records} WHERE found IS NULL)"
            near = f"({records} WHERE found IS NOT NULL)"
        sums = f"(SELECT *, {nameless} AS nameless, {near} AS near FROM {sums})"
        if events.spec.link:
            return f"""(SELECT 0 AS unmatched, outside AS unlinked, 0 AS unidentified, near,
                outside AS uncompared FROM {sums})"""
        # Other people's records are harmless, unless no record at all is of the cohort.
        return f"""(SELECT outside - nameless AS unmatched, 0 AS unlinked, nameless AS unidentified, near,
            CASE WHEN matched = 0 THEN outside ELSE nameless + near END AS uncompared FROM {sums})"""

    @property
    def _all_matched(self) -> bool:
        return not self.events.engine.for_any_data and self.events.count == self.matched

    @cached_property
    def _unknown_ids(self) -> str | None:
        """A relation of `found`, `resembles` and `records`, for identifiers that are missing or nearly match."""
        events = self.events
        if self._all_matched or not (events.entity and events.examples.entity):
            return None
        identifier = events.entity
        if identifier.integer and self._examples_have_integers:
            # Two integers never nearly match, so only the missing ones are left to count.
            nameless = events.engine.count(f"{events.table.sql} WHERE {identifier.sql} IS NULL")
            nothing = "CAST(NULL AS VARCHAR)"
            return f"(SELECT {nothing} AS found, {nothing} AS resembles, {nameless} AS records)"
        cohort = events.each_example()
        unknown = events.engine.keep(f"""
            SELECT CAST(id AS VARCHAR) AS found, records
            FROM (SELECT {identifier.sql} AS id, COUNT(*) AS records FROM {events.table.sql} GROUP BY 1)
            LEFT JOIN (SELECT DISTINCT {identifier.like("entity")} AS known FROM {cohort}) ON id = known
            WHERE known IS NULL""")
        if not identifier.integer:
            refuse_rounded(events.engine, unknown, "found", identifier.place)
        alike = f"SELECT {loose('entity')} AS alike, MIN(entity) AS resembles FROM {cohort}"
        pairs = f"""
            SELECT found, resembles, records FROM (SELECT *, {loose("found")} AS alike FROM {unknown})
            LEFT JOIN ({alike} GROUP BY 1) USING (alike) WHERE found IS NULL OR resembles IS NOT NULL"""
        return self.engine.bring(events.engine, pairs)

    @property
    def _examples_have_integers(self) -> bool:
        """Whether each entity is an integer, written in the one usual way."""
        events, examples = self.events, self.events.examples
        assert events.entity
        if events.engine.for_any_data:
            return False
        if examples.entity and examples.has_integers(examples.entity):
            return True
        odd = f"entity IS NOT NULL AND ({events.entity.like('entity')}) IS NULL"
        return not examples.engine.has_rows(f"{examples.core} WHERE {odd}")


def _with_marks(events: Events, matched: str) -> str:
    return f"(SELECT *, {_marks(events)} AS marks FROM {matched})"


def _marks(events: Events) -> str:
    """SQL for the sum of a record's marks. The usual case, no mark, is tested first."""
    moments = events.moments
    first, last = moments.first, moments.last
    undated = " OR ".join(f"{stamp.at} IS NULL" for stamp in events.stamps)
    happened = TimeComparison(events.time(), last)
    in_time = happened.allowed(events.boundary, events.gap)
    cause = f"""CASE WHEN {in_time} THEN {RecordMark.DELAYED.value}
        WHEN {happened.same_day} THEN {RecordMark.DAY_ZERO.value} ELSE 0 END"""
    single = f"{first.at} = {last.at}" if moments.several else "TRUE"
    timing = f"""CASE
        WHEN {undated} THEN {RecordMark.UNDATED.value}
        WHEN {moments.incomplete} THEN {RecordMark.UNATTRIBUTED.value}
        WHEN {events.refused(last)} THEN {RecordMark.LATE.value} + {_position(events, last)} + {cause}
        WHEN {events.allowed(first)} THEN {_position(events, first)}
        WHEN {single} THEN {RecordMark.UNORDERED.value} + {_position(events, first)}
        ELSE {RecordMark.UNATTRIBUTED.value} END"""
    # The stricter of being before and being allowed implies the other, and this runs for every record.
    strict = events.gap or events.boundary in (Boundary.BEFORE, Boundary.BEFORE_DAY)
    surely_before = events.allowed(first) if strict else _before(events, first)
    plain = [surely_before, f"NOT {moments.incomplete}"]
    if events.midnight_doubt:
        plain.append(events.allowed(first))
    if events.history is not None:
        too_old_for_all = TimeComparison(events.time(), first).older_than(events.history)
        too_old_for_some = happened.older_than(events.history)
        plain.append(f"NOT {too_old_for_some}")
        timing += f""" + CASE
            WHEN {events.time().at} IS NULL THEN {RecordMark.AGELESS.value}
            WHEN {moments.incomplete} THEN {RecordMark.STALE_FOR_SOME.value}
            WHEN {too_old_for_all} THEN {RecordMark.STALE.value}
            WHEN {too_old_for_some} THEN {RecordMark.STALE_FOR_SOME.value} ELSE 0 END"""
    later_day = ""
    if events.stamps == (events.time(),) and events.time().width == last.width == WHOLE_DAY:
        # In a whole record this is nearly all the rest, and it is late under every boundary.
        surely_late = f"{happened.after} AND NOT {moments.incomplete}"
        later_day = f"WHEN {surely_late} THEN {(RecordMark.LATE | RecordMark.AFTER).value}"
    return f"""CASE WHEN {" AND ".join(plain)} THEN 0 {later_day}
        WHEN {first.at} IS NULL THEN {RecordMark.NO_MOMENT.value} ELSE {timing} END"""


def _before(events: Events, moment: Time) -> str:
    return " AND ".join(TimeComparison(stamp, moment).before for stamp in events.stamps)


def _position(events: Events, moment: Time) -> str:
    after = " OR ".join(TimeComparison(stamp, moment).after for stamp in events.stamps)
    return f"""CASE WHEN {_before(events, moment)} THEN 0
        WHEN {after} THEN {RecordMark.AFTER.value} ELSE {RecordMark.AT.value} END"""
