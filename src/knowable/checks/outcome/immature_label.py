from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from knowable.checks.each_target import for_each_label
from knowable.checks.needs import HORIZON, TARGET, TIME
from knowable.checks.offenders import Rows, offenders, positions, set_aside
from knowable.checks.outcome._positive_class import whichever_is_positive
from knowable.checks.registry import Need, check
from knowable.findings import Finding, Text, Verdict
from knowable.tables import Data
from knowable.tables.follow_up import censored_whatever_the_label
from knowable.tables.horizons import horizon_end
from knowable.tables.labels import immature
from knowable.tables.observation import Observation, has_observation, observation
from knowable.tables.positive import is_positive

if TYPE_CHECKING:
    from knowable.stats.variables import Ints

_UNTIL = Need("outcome.observed_until", has_observation)


@check("immature-label", _UNTIL, HORIZON, TARGET, TIME, family="outcome", leakage="time")
@for_each_label
def immature_label(data: Data) -> Iterator[Finding]:
    """A label says that nothing happened, though observation ended before its horizon did.

    The horizon is how far ahead the label looks. If it is 30 days, and a patient was observed for
    only 10 of them, the outcome is unknown and not negative. Labelling such rows as negative makes
    recent rows look safer than they are, and a model then learns the calendar.

    - If the target is not binary, every label needs its whole horizon to have been observed.
    - A horizon that is counted in rows may end after the last row of its series. The label is then
      unchecked if observation ends at about that time.
    - With a survival target, a row with a short follow-up is simply censored, so the check is
      skipped.
    - Under `[omop]`, observation ends by default with the last `observation_period` that had begun
      by the prediction time.

    Leave out every example whose horizon passes the end of observation, whether it is positive or
    not.
    """
    examples = data.examples
    assert examples.target
    if examples.follow_up:
        says = "A survival target says how long each row was followed, so a short follow-up is no fault."
        yield Finding(Verdict.SKIPPED, Text(says))
        return
    labelled = f"{examples.table.text(examples.target, category=True)} IS NOT NULL"
    seen = observation(data)
    assert seen
    until = seen.until
    unless = ", with no outcome seen" if is_positive(data) else ""
    end = horizon_end(data)
    lacking = "a time, or of the row at which the horizon ends" if end.counted else "a time"
    if seen.ends:
        lacking = "an observation period that had begun by the moment"

    def judge(positive: str) -> Finding:
        return offenders(
            data,
            f"{labelled} AND NOT {positive} AND {immature(data, until)}",
            "{n:has|have} a label whose horizon passes the end of observation" + unless,
            "Leave out every example whose horizon passes the end of observation, positive or not.",
            times={"observed until": until},
            lacking=lacking,
            prepared=seen.beside(end.beside(examples.rows)),
            testable=labelled,
            repair=lambda offending: set_aside(partial(_with_positives, data, seen, offending)),
        )

    yield whichever_is_positive(data, judge)


def _with_positives(data: Data, seen: Observation, offending: Rows) -> "Ints":
    """If only the negatives went, the last weeks would seem to hold nothing but outcomes."""
    import numpy as np

    if data.study.outcome.censoring == "keep-positive":
        return offending()
    return np.union1d(offending(), positions(data, censored_whatever_the_label(data, seen)))
