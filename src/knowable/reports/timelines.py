"""Timelines, laid out once, and drawn in SVG or in characters."""

from collections.abc import Iterator

from knowable.findings import Disclosure, Name, Text
from knowable.findings.pictures import Drawn, Lane, Place, Timelines
from knowable.reports.axis import STRETCHED, Axis
from knowable.reports.page import Page

_CHARACTERS: dict[Place, str] = {"before": "o", "day 0": "0", "after": "x"}
_COUNTED: dict[Drawn, str] = {
    "used": "{late} of {all:record} too late",
    "history": "{late} of {all:record} not known yet, which is no fault in a whole record",
    "read": "{late} of {all:record} read too late",
}


def caption(lane: Lane, *, with_source: bool, dated: bool) -> Text:
    says = "{entity} at {moment}" if dated else "{entity}"
    says += ", {source}" if with_source else ""
    return Text(
        f"{says}: {_COUNTED[lane.drawn]}" if lane.source else says,
        entity=lane.entity or "An example",
        moment=lane.moment,
        source=Name(lane.source or ""),
        late=sum(spot.records for spot in lane.spots if spot.late),
        all=sum(spot.records for spot in lane.spots),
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
        end = column(lane.horizon or 0) + 1
        line[now:end] = "=" * (end - now)
        line[now] = "|"
        # A record or an outcome never changes sides for want of room.
        for time, place, _, _ in lane.spots:
            before, after = min(column(time), now - 1), max(column(time), now + 1)
            on_day_0 = after if time > 0 else now
            line[{"before": before, "day 0": on_day_0, "after": after}[place]] = _CHARACTERS[place]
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
    if axis.stretched:
        yield from page.wrap(STRETCHED)
