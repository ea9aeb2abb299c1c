"""Timelines, laid out once, and drawn in SVG or in characters."""

from collections.abc import Iterator
from dataclasses import dataclass

from knowable.findings import Disclosure, Name, Text
from knowable.findings.pictures import Lane, Place, Timelines
from knowable.reports.page import Page
from knowable.study.durations import DAY, HOUR, MINUTE

_STEPS = [(n * size, n, unit) for size, unit, counts in (
    (MINUTE, "min", (1, 5, 15, 30)),
    (HOUR, "h", (1, 3, 6, 12)),
    (DAY, "d", (1, 2, 5, 10, 15, 30, 60, 90, 180)),
    (365 * DAY, "y", (1, 2, 5, 10, 20, 50, 100, 500, 5000, 100_000)),
) for n in counts]  # fmt: skip
# More labels than these would run together on a phone.
_MOST_TICKS = 6
_CHARACTERS: dict[Place, str] = {"before": "o", "day 0": "0", "after": "x"}


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def of(cls, picture: Timelines) -> "Axis":
        times = [time for lane in picture.lanes for time, _, _ in lane.records]
        times += [lane.outcome or 0 for lane in picture.lanes]
        times += [0, -(picture.history or 0), picture.horizon or 0]
        # Room on either side of the moment, even where nothing lies there.
        room = (max(times) - min(times) or DAY) / 8
        return cls(min(*times, -room) - room / 4, max(*times, room) + room / 4)

    def share(self, time: float) -> float:
        return (time - self.low) / (self.high - self.low)

    def ticks(self) -> Iterator[tuple[float, str]]:
        step, count, unit = next(
            one for one in _STEPS if (self.high - self.low) / one[0] <= _MOST_TICKS
        )
        for number in range(int(self.low / step), int(self.high / step) + 1):
            yield self.share(number * step), f"{number * count:+}{unit}" if number else "moment"


def caption(lane: Lane, *, with_source: bool, dated: bool) -> Text:
    told = "too late" if lane.used else "not known yet, which is no fault in a whole record"
    says = "{entity} at {moment}" if dated else "{entity}"
    says += ", {source}" if with_source else ""
    return Text(
        f"{says}: {{late}} of {{all:record}} {told}" if lane.source else says,
        entity=lane.entity or "An example",
        moment=lane.moment,
        source=Name(lane.source or ""),
        late=lane.late,
        all=sum(count for _, _, count in lane.records),
    )


def captions(picture: Timelines, view: Disclosure) -> list[Text]:
    several = len({lane.source for lane in picture.lanes}) > 1
    return [caption(lane, with_source=several, dated=view.show_ids) for lane in picture.lanes]


def in_characters(picture: Timelines, width: int) -> Iterator[str]:
    axis, page, columns = Axis.of(picture), Page(width), width - 4

    def column(time: float) -> int:
        return round(axis.share(time) * (columns - 1))

    now = column(0)
    yield from page.wrap(picture.title)
    for lane, words in zip(
        picture.lanes, captions(picture, Disclosure(show_ids=True)), strict=True
    ):
        line = [" "] * columns
        start = 0 if picture.history is None else column(-picture.history)
        line[start:now] = "-" * (now - start)
        end = column(picture.horizon or 0) + 1
        line[now:end] = "=" * (end - now)
        line[now] = "|"
        # A record or an outcome never changes sides for want of room.
        for time, place, _ in lane.records:
            before, after = min(column(time), now - 1), max(column(time), now + 1)
            line[{"before": before, "day 0": now, "after": after}[place]] = _CHARACTERS[place]
        if (outcome := lane.outcome) is not None:
            line[max(column(outcome), now + 1) if outcome > 0 else column(outcome)] = "*"
        yield from ("", *page.wrap(words, "  "), f"  {''.join(line)}".rstrip())
    scale = ""
    for share, label in axis.ticks():
        indent = 2 + round(share * (columns - 1))
        scale = f"{scale:<{indent}}^{label}" if len(scale) < indent else scale
    yield from (scale, "")
    yield from page.wrap(
        "o before   0 day 0   x after   * outcome   - history   | moment   = horizon"
    )
