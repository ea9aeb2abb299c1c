"""The screen `follow-up-time`. It words what `search.py` finds."""

from collections.abc import Iterator

from knowable.checks.columns._screen import Screens, scored, screen, suspect
from knowable.findings import Finding, Name, Text


@screen(
    "follow-up-time",
    "No feature looks like the time to the outcome.",
    precedence=95,
    statistical=True,
)
def follow_up_time(screens: Screens) -> Iterator[Finding]:
    """A feature is the time to the outcome, or says whether a time to an event ran out.

    Survival tables keep an outcome in two columns: whether the event was seen, and how long the
    subject was followed. Both are known only at the end, so neither may predict the other. The check
    knows the pair by its names, such as `time` and `status` or `os_months` and `death`, and by its
    values: a time to an event is spread out, where a loan's term or a visit's week is not. A plain
    name must also predict the target, or stand next to it. Of two dates, the later is flagged if its
    name speaks of an end, and the time between them predicts the target.

    Leave the column out, or define the outcome at a fixed horizon.
    """
    target = Name(screens.sample.target.variable.name)
    for found in screens.follow_up:
        if found.start:
            says = "{name} looks like the end of follow-up: the time to it from {start} scores {score}."
        elif found.is_event:
            says = "{name} seems to say whether the time in {target} ended in the event."
            says += " That is known only at its end. Alone it scores {score}."
        else:
            says = "{name} looks like the time to the outcome {target}, or to the last contact."
            says += " That is known only once follow-up is over. Alone it scores {score}."
        text = Text(
            says,
            name=Name(found.variable.name),
            target=target,
            start=Name(found.start.name) if found.start else "",
            score=scored(screens, found.fit),
        )
        yield suspect(screens, text, found.variable)
