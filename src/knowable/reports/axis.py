"""Where each time lies across a timeline, and which times get a label."""

from dataclasses import dataclass
from math import copysign, log

from knowable.findings.pictures import Timelines
from knowable.study.durations import DAY, HOUR, MINUTE, SECOND

STRETCHED = "The scale is uneven: the time near the moment is stretched."
"""What the reader is told of an axis that is."""

_YEAR = 365 * DAY
_STEPS = [(n * size, n, unit) for size, unit, counts in (
    (MINUTE, "min", (1, 5, 15, 30)),
    (HOUR, "h", (1, 3, 6, 12)),
    (DAY, "d", (1, 2, 5, 10, 15, 30, 60, 90, 180)),
    (_YEAR, "y", (1, 2, 5, 10, 20, 50, 100, 500, 5000, 100_000)),
) for n in counts]  # fmt: skip
# The labels of a stretched axis. Where two would run together, the earlier in this list stays.
_LANDMARKS = {
    "1d": DAY, "1h": HOUR, "1y": _YEAR, "1min": MINUTE, "30d": 30 * DAY, "7d": 7 * DAY,
    "1s": SECOND, "10y": 10 * _YEAR, "6h": 6 * HOUR, "5min": 5 * MINUTE, "90d": 90 * DAY,
    "3y": 3 * _YEAR, "3d": 3 * DAY, "10s": 10 * SECOND, "1ms": 1000, "1us": 1,
}  # fmt: skip
# More labels than these, or labels closer than this share of the width, would run together on a phone.
_MOST_TICKS = 6
_BETWEEN_TICKS = 0.15
# A mark is some 16 pixels wide, and a phone has 300. Nearer than this share of the width to the
# moment, it would touch the moment's line.
_LEAST_APART = 0.03
# On a stretched axis, the even part reaches this far on each side, which leaves room for its label.
_NEAR_SHARE = 0.16
# Room at each end for half a label.
_MARGIN = 0.05


@dataclass(frozen=True)
class Axis:
    """Times are microseconds from the moment."""

    low: float
    high: float
    near: float | None = None
    """If given, the scale is even up to this far from the moment, and logarithmic beyond."""

    @classmethod
    def of(cls, picture: Timelines) -> "Axis":
        """An even axis if that keeps the moment, the next day and the late records apart."""
        times = [0, -(picture.history or 0)]
        for lane in picture.lanes:
            times += [lane.outcome or 0, lane.horizon or 0, *(spot.time for spot in lane.spots)]
        # Room on either side of the moment, even where nothing lies there.
        room = (max(times) - min(times) or DAY) / 8
        even = cls(min(*times, -room) - room / 4, max(*times, room) + room / 4)
        late = [abs(spot.time) for lane in picture.lanes for spot in lane.faults if spot.time]
        near = min([DAY, *late])
        if even.share(near) - even.share(0) >= _LEAST_APART:
            return even
        near = max(length for length in _LANDMARKS.values() if length <= near)
        return cls(min(*times, -near), max(*times, near), near)

    @property
    def stretched(self) -> bool:
        return self.near is not None

    def share(self, time: float) -> float:
        """How far across `time` lies, from 0 to 1."""
        if self.near is None:
            return (time - self.low) / (self.high - self.low)
        before, after = log(-self.low / self.near), log(self.high / self.near)
        scale = (1 - 2 * _MARGIN - 2 * _NEAR_SHARE) / (before + after)
        moment = _MARGIN + before * scale + _NEAR_SHARE
        if abs(time) <= self.near:
            return moment + _NEAR_SHARE * time / self.near
        return moment + copysign(_NEAR_SHARE + scale * log(abs(time) / self.near), time)

    def ticks(self) -> list[tuple[float, str]]:
        """Each label with its share, from left to right."""
        return self._landmarks() if self.stretched else self._even_ticks()

    def _even_ticks(self) -> list[tuple[float, str]]:
        step, count, unit = next(
            one for one in _STEPS if (self.high - self.low) / one[0] <= _MOST_TICKS
        )
        return [
            (self.share(number * step), f"{number * count:+}{unit}" if number else "moment")
            for number in range(int(self.low / step), int(self.high / step) + 1)
        ]

    def _landmarks(self) -> list[tuple[float, str]]:
        ticks = [(self.share(0), "moment")]
        # The end of the even part comes first, since the nearest late record is just past it.
        for label, length in sorted(_LANDMARKS.items(), key=lambda one: one[1] != self.near):
            for sign, time in (("-", -length), ("+", length)):
                share = self.share(time)
                has_room = all(abs(share - other) >= _BETWEEN_TICKS for other, _ in ticks)
                if has_room and _MARGIN / 2 <= share <= 1 - _MARGIN / 2:
                    ticks.append((share, sign + label))
        return sorted(ticks)
