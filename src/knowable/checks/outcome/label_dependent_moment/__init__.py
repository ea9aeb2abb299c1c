"""The check `label-dependent-moment`. `signs.py` has the signs, and this module tests each of them."""

from collections.abc import Iterator
from functools import partial

from knowable.checks.each_target import for_each_label
from knowable.checks.needs import TARGET, TIME, YES_OR_NO
from knowable.checks.registry import Passes, check
from knowable.checks.wording import NO_CASES
from knowable.findings import Finding, Share, Text, Verdict
from knowable.stats.proportions import error_of_difference
from knowable.tables import Data
from knowable.tables.positive import is_positive

# The signs are several, and some are chosen from the data, so the bar is far above the usual 2.
_STANDARD_ERRORS = 5.0
# The usual rule of thumb for the normal approximation, on which the test of shares rests.
_FEWEST_UNITS = 10
_REMEDY = Text(
    "Choose every example's moment by one rule that does not read the outcome. Or give each case's "
    "moment to controls who were at risk then: set population.controls, and run knowable build."
)


@check(
    "label-dependent-moment",
    TIME,
    TARGET,
    YES_OR_NO,
    family="outcome",
    proves=False,
    leakage="sampling",
    passes=Passes(1, for_each_label=True),
)
@for_each_label
def label_dependent_moment(data: Data) -> Iterator[Finding]:
    """The prediction time, or its absence, gives the label away.

    Cases are often dated from their diagnosis, while controls are dated from the end of the data or
    the first of a month. Age, length of history and season then tell the two apart. When the model
    is in use, nobody can choose the prediction time in that way. The check looks for signs that
    appear in one class and not in the other:

    - The prediction time is missing, is the same on the rows of that class, or lies in another
      period.
    - The prediction time is at one time of day, on a round hour or minute, or on one day of the
      month. Or its hour, weekday or month almost separates the classes.
    - The prediction time is a fixed time before the outcome, the end of observation or the entity's
      last record. For cases, a fixed time before any other date in the table counts too.
    - The history is cut short. Over some stretch of time, most entities of one class have records
      or rows in the table, and hardly any of the other class do.

    Rows that follow a schedule, such as hourly readings or monthly snapshots, were not dated by
    their label. In such a table it is no sign that the outcome is commoner at some hours or dates.
    It is also fine to date cases from their outcome, if each case has controls with exactly the
    same prediction time.

    Choose every example's prediction time by one rule that does not read the outcome. Or give each
    case's prediction time to controls who were at risk then, as `knowable build` does with
    `population.controls`.
    """
    import numpy as np
    import pyarrow as pa

    from knowable.stats.variables import distinct
    from knowable.tables.in_memory import unit_numbers

    from .signs import MomentSigns

    examples = data.examples
    if not is_positive(data):
        yield Finding(Verdict.SKIPPED, NO_CASES)
        return
    query = f"SELECT CAST({is_positive(data)} AS INTEGER) FROM {examples.table.in_order}"
    labels = np.asarray(data.engine.arrow(query)[0].cast(pa.float64()))
    cases, controls = labels == 1, labels == 0
    entities = unit_numbers(data, "entity") if examples.entity else np.arange(len(labels))
    case_units, control_units = (len(distinct(entities[rows])) for rows in (cases, controls))
    if min(case_units, control_units) < _FEWEST_UNITS:
        says = f"Too few cases or controls: the comparison needs {_FEWEST_UNITS} of each."
        yield Finding(Verdict.SKIPPED, Text(says))
        return
    labelled, signs = cases | controls, MomentSigns(data, cases, controls)
    for sign in signs:
        difference = abs(sign.rows[cases].mean() - sign.rows[controls].mean())
        # A two-proportion z-test, in which the rows of one entity count as one observation.
        pooled = sign.rows[labelled].mean()
        error = error_of_difference(pooled, case_units, control_units)
        if difference > max(sign.least_difference, _STANDARD_ERRORS * error):
            shown = np.flatnonzero(sign.rows & labelled)
            yield Finding(
                Verdict.SUSPECT,
                Text(
                    "The moment {sign} for {cases} of cases, and for {controls} of controls.",
                    sign=sign.says,
                    cases=Share(int(sign.rows[cases].sum()), int(cases.sum())),
                    controls=Share(int(sign.rows[controls].sum()), int(controls.sum())),
                ),
                _REMEDY,
                columns=(examples.time_column.name,) if examples.time_column else (),
                counts={"compared": int(labelled.sum()), "rows": len(shown)},
                tables={"rows": partial(examples.table.take, shown)},
            )
            return
    yield Finding(
        Verdict.CLEAR,
        Text("The moments of cases and of controls are alike."),
        counts={"compared": int(np.sum(labelled & ~np.isnan(signs.moments)))},
        causes=("missing-key",),
    )
