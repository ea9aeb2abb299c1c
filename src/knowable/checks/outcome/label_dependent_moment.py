from collections.abc import Iterator

from knowable.checks.needs import TARGET, TIME
from knowable.checks.registry import Need, check
from knowable.findings import Finding, Share, Text, Verdict
from knowable.study.durations import DAY
from knowable.tables import Data
from knowable.tables.boundary import Held
from knowable.tables.labels import time_of
from knowable.tables.positive import is_positive
from knowable.tables.times import Scale, start_of_day

_APART, _ERRORS, _FEWEST = 0.6, 5.0, 10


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
    if len(classes) < 2 or min(units for _, units, *_ in classes) < _FEWEST:
        says = f"Too few cases or controls: the comparison needs {_FEWEST} of each."
        yield Finding(Verdict.SKIPPED, Text(says))
        return
    (controls, control_units, *of_controls), (cases, case_units, *of_cases) = classes
    for (sign, sql), of_case, of_control in zip(signs.items(), of_cases, of_controls, strict=True):
        one, other = of_case / cases, of_control / controls
        pooled = (of_case + of_control) / (cases + controls)
        error = (pooled * (1 - pooled) * (1 / case_units + 1 / control_units)) ** 0.5
        absent = sql == "moment IS NULL" and min(one, other) <= 0.05 * max(one, other)
        if abs(one - other) > max(0 if absent else _APART, _ERRORS * error):
            shares = Share(of_case, cases), Share(of_control, controls)
            tally = {"compared": cases + controls, "rows": of_case + of_control}
            yield _finding(data, sign, shares, f"SELECT row_no FROM {rows} WHERE {sql}", tally)
            return
    yield Finding(
        Verdict.CLEAR,
        Text("The moments of cases and of controls are alike."),
        counts={"compared": data.engine.value(f"SELECT COUNT(moment) FROM {rows}")},
        causes=("missing-key",),
    )


def _signs(data: Data, rows: str) -> Iterator[tuple[str, str]]:
    moment, spec = data.examples.moment, data.study.outcome

    def commonest(sql: str, among: str = "TRUE") -> str:
        value = data.engine.value(f"""
            SELECT {sql} FROM {rows} WHERE {sql} IS NOT NULL AND {among}
            GROUP BY 1 ORDER BY COUNT(*) DESC, 1 LIMIT 1""")
        return "FALSE" if value is None else f"{sql} = {value}"

    yield "is missing", "moment IS NULL"
    yield "is one and the same", f"({commonest('moment', 'is_case')})"
    yield "is the same", f"({commonest('moment', 'NOT is_case')})"
    if moment.scale is Scale.CALENDAR:
        yield "is at midnight", f"{moment.wall} % {DAY} = 0"
        yield "is on the first of a month", f"monthday({start_of_day(moment.wall)}) = 1"
    for key, what in (("time", "outcome"), ("observed_until", "end of observation")):
        if isinstance(getattr(spec, key), str):
            yield (
                f"is a fixed time before the {what}",
                commonest(Held(time_of(data, key), moment).offset),
            )
    middles = data.engine.rows(
        f"SELECT AVG(moment) FROM {rows} WHERE moment IS NOT NULL GROUP BY is_case"
    )
    if middles:
        yield (
            "is in the later period",
            f"moment > {round(sum(one for (one,) in middles) / len(middles))}",
        )


def _finding(
    data: Data, sign: str, shares: tuple[Share, Share], rows: str, counts: dict[str, int]
) -> Finding:
    says = "The moment {sign} for {cases} of cases, and for {controls} of controls."
    return Finding(
        Verdict.SUSPECT,
        Text(says, sign=sign, cases=shares[0], controls=shares[1]),
        Text("Choose every example's moment by one rule that does not read the outcome."),
        columns=(data.examples.time_column.name,) if data.examples.time_column else (),
        counts=counts,
        tables={"rows": lambda: data.examples.fetch(rows)},
    )
