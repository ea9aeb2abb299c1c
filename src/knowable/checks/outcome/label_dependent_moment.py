from collections.abc import Iterator
from functools import partial

from knowable.checks.needs import TARGET, TIME
from knowable.checks.registry import Need, check
from knowable.findings import Finding, Share, Text, Verdict
from knowable.study.durations import DAY
from knowable.tables import Data
from knowable.tables.boundary import TimeComparison
from knowable.tables.labels import time_of
from knowable.tables.positive import is_positive
from knowable.tables.times import Scale, start_of_day

# The shares of cases and of controls that show a sign must differ by more than this. It is a
# judgement: lower flags outcomes that are merely seasonal or drifting, and higher misses a rule
# that dated only part of one class.
_LEAST_DIFFERENCE = 0.6
# The signs are several, and some are chosen from the data, so the bar is far above the usual 2.
_STANDARD_ERRORS = 5.0
# The usual rule of thumb for the normal approximation, on which the test of shares rests.
_FEWEST_UNITS = 10
# A missing moment needs no large difference if one class lacks it at most this often for each time
# in the other, since it then nearly names the class. The ratio is a judgement.
_ONE_SIDED = 0.05
_MISSING = "moment IS NULL"


@check(
    "label-dependent-moment",
    TIME,
    TARGET,
    Need("a yes-or-no target (--positive)", is_positive),
    family="outcome",
    proves=False,
    leakage="sampling",
)
def label_dependent_moment(data: Data) -> Iterator[Finding]:
    """The moment, or its absence, gives the label away.

    Cases are often dated from their diagnosis, and controls from the end of the data or the first
    of a month. Age, length of history and season then tell the two apart, and in use there is no
    such moment. The check looks for a moment that is missing, one and the same, at midnight, on the
    first of a month, or a fixed time from the outcome or the end of observation, in one class and
    not in the other. It also looks for classes that lie in different periods.

    Choose every example's moment by one rule that does not read the outcome.
    """
    examples = data.examples
    rows = f"(SELECT *, {is_positive(data)} AS is_case FROM {examples.rows})"
    rows = f"(SELECT * FROM {rows} WHERE is_case IS NOT NULL)"
    signs = dict(_signs(data, rows))
    counts = ", ".join(f"COUNT(CASE WHEN {sql} THEN 1 END)" for sql in signs.values())
    units = "COUNT(DISTINCT entity)" if examples.entity else "COUNT(*)"
    classes = data.engine.rows(
        f"SELECT COUNT(*), {units}, {counts} FROM {rows} GROUP BY is_case ORDER BY is_case"
    )
    if len(classes) < 2 or min(units for _, units, *_ in classes) < _FEWEST_UNITS:
        says = f"Too few cases or controls: the comparison needs {_FEWEST_UNITS} of each."
        yield Finding(Verdict.SKIPPED, Text(says))
        return
    (controls, control_units, *of_controls), (cases, case_units, *of_cases) = classes
    for (sign, sql), of_case, of_control in zip(signs.items(), of_cases, of_controls, strict=True):
        lower, higher = sorted([of_case / cases, of_control / controls])
        # A two-proportion z-test, in which the rows of one entity count as one observation.
        pooled = (of_case + of_control) / (cases + controls)
        error = (pooled * (1 - pooled) * (1 / case_units + 1 / control_units)) ** 0.5
        least = 0 if sql == _MISSING and lower <= _ONE_SIDED * higher else _LEAST_DIFFERENCE
        if higher - lower > max(least, _STANDARD_ERRORS * error):
            says = "The moment {sign} for {cases} of cases, and for {controls} of controls."
            yield Finding(
                Verdict.SUSPECT,
                Text(
                    says,
                    sign=sign,
                    cases=Share(of_case, cases),
                    controls=Share(of_control, controls),
                ),
                Text("Choose every example's moment by one rule that does not read the outcome."),
                columns=(examples.time_column.name,) if examples.time_column else (),
                counts={"compared": cases + controls, "rows": of_case + of_control},
                tables={"rows": partial(examples.fetch, f"SELECT row_no FROM {rows} WHERE {sql}")},
            )
            return
    yield Finding(
        Verdict.CLEAR,
        Text("The moments of cases and of controls are alike."),
        counts={"compared": data.engine.value(f"SELECT COUNT(moment) FROM {rows}")},
        causes=("missing-key",),
    )


def _signs(data: Data, rows: str) -> Iterator[tuple[str, str]]:
    """Each sign in words that complete "The moment ...", with its condition in SQL."""
    moment, spec = data.examples.moment, data.study.outcome

    def commonest(sql: str, among: str = "TRUE") -> str:
        value = data.engine.value(f"""
            SELECT {sql} FROM {rows} WHERE {sql} IS NOT NULL AND {among}
            GROUP BY 1 ORDER BY COUNT(*) DESC, 1 LIMIT 1""")
        return "FALSE" if value is None else f"{sql} = {value}"

    yield "is missing", _MISSING
    yield "is one and the same", f"({commonest('moment', 'is_case')})"
    yield "is the same", f"({commonest('moment', 'NOT is_case')})"
    if moment.scale is Scale.CALENDAR:
        yield "is at midnight", f"{moment.wall} % {DAY} = 0"
        yield "is on the first of a month", f"monthday({start_of_day(moment.wall)}) = 1"
    for key, what in (("time", "outcome"), ("observed_until", "end of observation")):
        if isinstance(getattr(spec, key), str):
            offset = TimeComparison(time_of(data, key), moment).offset
            yield f"is a fixed time before the {what}", commonest(offset)
    each_class = f"SELECT AVG(moment) FROM {rows} WHERE moment IS NOT NULL GROUP BY is_case"
    if means := [mean for (mean,) in data.engine.rows(each_class)]:
        yield "is in the later period", f"moment > {round(sum(means) / len(means))}"
