"""A recipe that was tried, in words, and what findings on recipes and on sums both say."""

from knowable.findings import Length, Text
from knowable.study import Boundary
from knowable.study.durations import DAY
from knowable.study.horizons import Horizon
from knowable.study.recipes import Where
from knowable.tables.events import Events
from knowable.tables.recipe_words import describe
from knowable.tables.recipes import Reach

from .trials import Trial
from .windows import NO_LIMIT

DIFFERS = "{name} differs from its recipe, {recipe}, on {missed}. No wider reading gives it either."
REBUILD = "Rebuild it from the records available before the moment."
UNORDERED = Text("A date cannot tell which of that day's records came first.")
SUPPLY_TIMES = 'Supply times of day, or set boundary = "through-day".'
_THROUGH = {
    Boundary.BEFORE_DAY: "before day 0",
    Boundary.BEFORE: "up to the moment",
    Boundary.THROUGH: "through day 0",
    Boundary.THROUGH_DAY: "through the end of day 0",
}


def describe_trial(trial: Trial, source: str, where: Where, window: int | None) -> Text:
    """Without how far it reads past the boundary."""
    recipe, found = trial.recipe, trial.found
    words = describe(
        recipe.aggregate,
        recipe.value.name if recipe.value else None,
        source,
        found.shown if found else where,
        window,
        since=trial.since,
        until=None if recipe.reach.kind == "until" else recipe.until,
        same=recipe.same,
    )
    if found and found.unit:
        words = Text("{words}, {unit}", words=words, unit=found.unit)
    return _with_its_early_end(words, recipe.reach)


def describe_rebuilt(how: Text) -> Text:
    return Text("{how}, as it stood at the moment", how=how)


def with_both_ends(trial: Trial, events: Events, where: Where) -> Text:
    """For a late reading, whose window may be longer than the length that a person would state."""
    recipe, window = trial.recipe, trial.window
    reach, start, says = recipe.reach, recipe.lookback, "{recipe} {reach}"
    is_longer = reach.kind in ("all", "until") or reach.days > 0 or reach.shift > 0
    end = describe_reach(reach, gap=bool(events.gap))
    if start == NO_LIMIT:
        start = None
    if is_longer and start is not None:
        # The window may leave out its first day.
        start, window = window if window and 0 <= window - start <= DAY else start, None
        side = "before" if start > 0 else "after"
        opening = f"{{length}} {side} the moment" if abs(start) > 1 else "the moment"
        says = f"{{recipe}} from {opening} {{reach}}"
    if reach.kind == "all" and (start is not None or recipe.since):
        end = "to the end of the whole history"
    if recipe.offset:
        says += ", counting from when it is said to be known"
    if trial.presence and trial.presence.kind == "all":
        says += ", and is empty only where there is no record at all, earlier or later"
    described = describe_trial(trial, events.name, where, window)
    return Text(says, recipe=described, length=Length(abs(start or 0)), reach=end)


def _with_its_early_end(words: Text, reach: Reach) -> Text:
    if reach.kind == "shifted" and reach.shift < 0:
        return Text(
            "{words}, up to {length} before the moment", words=words, length=Length(-reach.shift)
        )
    if reach.kind == "before mark" and reach.mark:
        says = "{words}, without those {mark}" if reach.mark.side == "since" else "{words} {mark}"
        return Text(says, words=words, mark=reach.mark.in_words)
    return words


def describe_reach(reach: Reach, *, gap: bool) -> str | Text:
    match reach.kind:
        case "all":
            return "with no end, over the whole history"
        case "until" if reach.mark:
            return reach.mark.in_words
        case "shifted":
            return Text("up to {length} after the moment", length=Length(reach.shift))
        case "days" if reach.months:
            return f"through {Horizon(reach.months, 'months')} after the moment"
        case "days" if reach.days:
            return f"through day {reach.days} after the moment"
        case "uncut":
            return "with each interval read to its end, and not cut at the moment"
        case "undated too":
            return "with the records that do not say when they were made or available"
        case "by event time" if gap:
            return f"{_THROUGH[reach.boundary or Boundary.BEFORE]}, without the gap"
        case "by event time":
            return f"{_THROUGH[reach.boundary or Boundary.BEFORE]} by when records happened, not when they were usable"
        case _:
            return _THROUGH[reach.boundary or Boundary.THROUGH]
