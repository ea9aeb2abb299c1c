"""The screen `follow-up-time`. It words what `search.py` and `recorded_later.py` find."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from knowable.checks.columns._screen import Screens, about_columns, scored, screen, suspect
from knowable.findings import Figure, Finding, Name, Text, Verdict

if TYPE_CHECKING:
    from .search import FollowUp


@screen(
    "follow-up-time",
    "No feature looks like the time to the outcome.",
    precedence=95,
    statistical=True,
)
def follow_up_time(screens: Screens) -> Iterator[Finding]:
    """A feature is the time to the outcome, or was recorded during the follow-up.

    Survival tables keep an outcome in two columns: whether the event was seen, and how long the
    subject was followed. Both are known only at the end, so neither may be used to predict the
    other.

    The check recognises the pair by its names, such as `time` and `status`, or `os_months` and
    `death`. It also looks at the values: times to an event are spread out, while a loan's term or a
    visit's week takes a few fixed values. A column with a general name, such as `time`, must also
    predict the target, or stand next to it in the table. If nothing in the target's name or classes
    suggests an event, the column must both be named as a follow-up time and predict the target. Of
    two date columns, the later is flagged if its name suggests an end, and the time between the two
    predicts the target.

    If you predict the time to the event, declare the pair with `--target EVENT --follow-up TIME`.
    The check then looks for features that were recorded during the follow-up. Being a strong
    predictor is no sign of that. The signs are:

    - The feature is the follow-up time in another form, or is an age or a date from which that time
      can be worked out.
    - The feature often equals the follow-up time or never exceeds it, as the time to a recurrence
      does.
    - The feature grows with the follow-up time, even among the censored rows, as a count of visits
      does.
    - Rows that have a certain value, or any value at all, have no events for a while and then have
      them at the usual rate. That is immortal time: the patients had to live that long to finish
      six cycles of treatment, or to have a test at one year.
    - The feature's name suggests another outcome or the last contact, and the feature is associated
      with the hazard.

    Leave the column out, or make the prediction at a later time, when the column is known.
    """
    if screens.survival:
        yield from _recorded_later(screens)
        return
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
        finding = suspect(screens, text, found.variable)
        yield finding if found.start else replace(finding, advises=_declare_it(screens, found))


def _declare_it(screens: Screens, found: "FollowUp") -> Text:
    event, time = screens.sample.target.variable.name, found.variable.name
    if found.is_event:
        event, time = time, event
    says = (
        "If you predict the time to this event, declare both: {options}. If not, add {name} to "
        "examples.ignore, or waive this finding if it is known at the moment of prediction."
    )
    options = shlex.join(["--target", event, "--follow-up", time])
    return Text(says, options=Name(options), name=Name(found.variable.name))


def _recorded_later(screens: Screens) -> Iterator[Finding]:
    assert screens.survival
    if not screens.recorded_later:
        yield Finding(
            Verdict.CLEAR, Text("No feature looks as if it was recorded during follow-up.")
        )
    for found in screens.recorded_later:
        says = Text(
            "{name} seems to have been recorded during follow-up. {sign} Alone it scores "
            "concordance {score}.",
            name=Name(found.variable.name),
            sign=found.sign,
            score=Figure(screens.survival.concordance(found.risk)),
        )
        columns, beside = [found.variable.column], [found.time]
        yield about_columns(screens.data, Verdict.SUSPECT, says, columns, beside)
