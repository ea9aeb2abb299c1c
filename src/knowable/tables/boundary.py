"""Where a record stands against a moment of prediction, as SQL conditions."""

from dataclasses import dataclass

from knowable.errors import InputError
from knowable.study import Boundary
from knowable.study.durations import DAY
from knowable.tables.times import (
    INSTANT,
    SAY_WHAT_NUMBERS_MEAN,
    WHOLE_DAY,
    Scale,
    Time,
    start_of_day,
)

_DECLARE_ZONE = 'Declare the study\'s clock, such as zone = "UTC" under [moment] (--zone).'


def including_moment(boundary: Boundary) -> Boundary:
    """The boundary, widened if need be to allow what happens at the moment itself."""
    return boundary if boundary is Boundary.THROUGH_DAY else Boundary.THROUGH


@dataclass(frozen=True)
class TimeComparison:
    """A record's time held against a moment. Each condition is NULL where either is missing."""

    record: Time
    moment: Time

    def __post_init__(self) -> None:
        record, moment = self.record, self.moment
        if record.scale is not moment.scale or record.scale is Scale.NUMBER:
            raise InputError(
                f"{record.place} holds {record.scale.value}, and {moment.place} holds "
                f"{moment.scale.value}, so they cannot be compared. {SAY_WHAT_NUMBERS_MEAN}"
            )
        if not self._absolute:
            self.need_one_clock()

    @property
    def starts(self) -> tuple[str, str]:
        """The record's and the moment's, on one clock."""
        return self._start(self.record), self._start(self.moment)

    @property
    def before(self) -> str:
        return f"({_end(self._start(self.record), self.record)} < {self._start(self.moment)})"

    @property
    def after(self) -> str:
        return f"({self._start(self.record)} > {_end(self._start(self.moment), self.moment)})"

    @property
    def offset(self) -> str:
        """Microseconds from the moment to the record, in whole days if either is a date."""
        return self._in_days_or(f"({self._start(self.record)} - {self._start(self.moment)})")

    @property
    def elapsed(self) -> str:
        """Like `offset`, but the time that really passed, even across a change of clocks."""
        return self._in_days_or(f"({self.record.utc} - {self.moment.utc})")

    def _in_days_or(self, between_instants: str) -> str:
        widths = (self.record.width, self.moment.width)
        in_days = f"({start_of_day(self.record.wall)} - {self._day})"
        if WHOLE_DAY in widths:
            return in_days
        if widths == (INSTANT, INSTANT):
            return between_instants
        either_is_date = f"{widths[0]} + {widths[1]} > 0"
        return f"(CASE WHEN {either_is_date} THEN {in_days} ELSE {between_instants} END)"

    @property
    def same_day(self) -> str:
        return f"({self.record.wall} BETWEEN {self._day} AND {self._day} + {WHOLE_DAY})"

    def refused(self, boundary: Boundary, gap: int = 0) -> str:
        """The record was surely not available."""
        refused = self._refused(boundary, gap)
        # Against a date, midnight in another zone is taken to be a date too.
        other = self._as_instants
        if other and WHOLE_DAY not in (other.record.width, other.moment.width):
            return f"({refused} AND {other._refused(boundary, gap)})"
        return refused

    def allowed(self, boundary: Boundary, gap: int = 0) -> str:
        """The record was surely available. Neither holds where the order within a day is unknown."""
        allowed = self._allowed(boundary, gap)
        if other := self._as_instants:
            return f"({allowed} AND {other._allowed(boundary, gap)})"
        return allowed

    @property
    def _as_instants(self) -> "TimeComparison | None":
        """The other reading of midnights in another zone than the study's."""
        if not (self.record.or_instant or self.moment.or_instant):
            return None
        return TimeComparison(self.record.as_instant, self.moment.as_instant)

    def _refused(self, boundary: Boundary, gap: int) -> str:
        too_close = f"(NOT {self._earlier(gap).before})"
        match boundary:
            case Boundary.BEFORE_DAY:
                self.need_one_clock()
                on_the_day = f"({_end(self.record.wall, self.record)} >= {self._day})"
                return f"({on_the_day} OR {too_close})" if gap else on_the_day
            case _ if gap or boundary is Boundary.BEFORE:
                return too_close
            case Boundary.THROUGH:
                return self.after
            case _:
                self.need_one_clock()
                return f"({self.record.wall} >= {self.moment.last_day} + {DAY})"

    def _allowed(self, boundary: Boundary, gap: int) -> str:
        if gap or boundary in (Boundary.BEFORE, Boundary.BEFORE_DAY):
            return f"(NOT {self._refused(boundary, gap)})"
        if boundary is Boundary.THROUGH_DAY:
            self.need_one_clock()
            return f"({_end(self.record.wall, self.record)} < {self.moment.last_day} + {DAY})"
        same = " = ".join(self.starts)
        return f"({self.before} OR ({same} AND {self.record.width} = {self.moment.width}))"

    def last_allowed(self, boundary: Boundary, gap: int) -> int | None:
        """How far past the moment's start an allowed record may end, if that is one fixed length."""
        record, moment = self.record.width, self.moment.width
        if self._as_instants or not (isinstance(record, int) and isinstance(moment, int)):
            return None
        if self.moment.absolute and self.moment.clocks_change and not self._absolute:
            # A length is laid on the moment in UTC, and the record is on the wall clock.
            return None
        if boundary in (Boundary.BEFORE_DAY, Boundary.THROUGH_DAY) and moment != WHOLE_DAY:
            return None
        if gap or boundary in (Boundary.BEFORE, Boundary.BEFORE_DAY):
            return -gap - 1
        return moment if record == moment or boundary is Boundary.THROUGH_DAY else -1

    def older_than(self, length: int) -> str:
        """The record lies wholly before the window `[t - length, t)`."""
        return self._earlier(length).before

    def _earlier(self, length: int) -> "TimeComparison":
        return TimeComparison(self.record, self.moment.plus(-length))

    @property
    def _absolute(self) -> bool:
        # Wall clocks repeat an hour each autumn, so two zoned instants are compared in UTC.
        return self.record.absolute and self.moment.absolute

    def _start(self, time: Time) -> str:
        return time.at if self._absolute else time.wall

    @property
    def _day(self) -> str:
        moment = self.moment
        return moment.wall if moment.width == WHOLE_DAY else start_of_day(moment.wall)

    def need_one_clock(self) -> None:
        """Refuse times for which it is not clear where a day begins."""
        record, moment = self.record, self.moment
        if record.zone == moment.zone and (record.zone or not (record.zoned or moment.zoned)):
            return
        if record.zoned == moment.zoned:
            raise InputError(
                f"{record.place} and {moment.place} have zones, and it is not clear in which "
                f"zone a day begins. {_DECLARE_ZONE}"
            )
        zoned, naive = (record, moment) if record.zoned else (moment, record)
        clash = f"{zoned.place} has a time zone and {naive.place} has none."
        raise InputError(f"{clash} {_DECLARE_ZONE}")


def _end(start: str, time: Time) -> str:
    return start if time.width == INSTANT else f"{start} + {time.width}"
