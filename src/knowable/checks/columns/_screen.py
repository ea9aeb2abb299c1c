"""What the statistical screens share: when they can run, and how they show a column."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, wraps
from typing import TYPE_CHECKING

from knowable.checks.needs import FEATURES, TARGET
from knowable.checks.pictures import columns_alone
from knowable.checks.registry import CheckFunction, check
from knowable.engines import Column
from knowable.findings import Evidence, Figure, Finding, Name, Private, Text, Value, Verdict
from knowable.tables import Data
from knowable.tables.personal import is_category

if TYPE_CHECKING:
    from knowable.checks.columns._column_screens import ColumnScreens
    from knowable.stats.cross_validation import Fit
    from knowable.stats.variables import Ints, Mask, Variable

Screen = Callable[["ColumnScreens"], Iterable[Finding]]

_COLUMNS_SHOWN = 4
_ASK = (
    "Ask someone who knows the process whether {columns} {columns:has its|have their} value at the "
    "moment of prediction. If not, add {columns:it|them} to examples.ignore; if so, waive this "
    "finding with the reason."
)


def screen(name: str, quiet: str) -> Callable[[Screen], CheckFunction]:
    """Register a screen, which says `quiet` if it yields nothing."""

    def register(function: Screen) -> CheckFunction:
        @wraps(function)
        def run(data: Data) -> Iterator[Finding]:
            from knowable.checks.columns._column_screens import screened

            state = screened(data)
            if state.obstacle:
                remedy = Text("Check the target, or bring more rows.")
                yield Finding(Verdict.UNCHECKED, state.obstacle, remedy)
            if not (screens := state.screens):
                return
            findings = [_completed(screens, finding) for finding in function(screens)]
            signs = [finding for finding in findings if finding.verdict is Verdict.SUSPECT]
            if signs or state.obstacle:
                yield from signs
            elif not screens.validator.features:
                yield Finding(Verdict.SKIPPED, Text("No feature varies from row to row."))
            else:
                yield from findings or [_completed(screens, Finding(Verdict.CLEAR, Text(quiet)))]

        return check(name, TARGET, FEATURES, proves=False)(run)

    return register


def _completed(screens: "ColumnScreens", finding: Finding) -> Finding:
    """The finding with the rows that were screened, and a picture."""
    if finding.verdict is not Verdict.SKIPPED:
        finding = replace(finding, counts={**finding.counts, "compared": len(screens.sample)})
    columns = [one.column for one in screens.validator.features if one.name in finding.columns]
    if finding.pictures or not columns:
        return finding
    return replace(finding, pictures=partial(columns_alone, screens, columns))


def cell_value(data: Data, variable: "Variable", value: float) -> Name | Private:
    """A value from the data, as a category or as something that must not travel."""
    spelled = variable.spell(value)
    named = is_category(data.study, data.examples, variable.column, spelled, variable.equals(value))
    return Name(spelled) if named else Private(spelled)


def scored(screens: "ColumnScreens", fit: "Fit") -> Text:
    """ "AUC 0.82"."""
    from knowable.workflows.small_classes import gives_count_away

    metric, value = screens.validator.score(fit)
    if screens.data.study.private and gives_count_away(metric, value, screens.sample):
        return Text("{metric} (hidden)", metric=metric)
    return Text("{metric} {value}", metric=metric, value=Figure(value))


def about_columns(
    data: Data,
    verdict: Verdict,
    says: Text,
    columns: Sequence[Column],
    beside: Sequence[Column] = (),
    where: "Mask | None" = None,
) -> Finding:
    """A finding on whole columns, or on their rows `where`, shown `beside` some others."""
    import numpy as np

    examples = data.examples
    rows = np.arange(examples.count) if where is None else np.flatnonzero(where)
    return Finding(
        verdict,
        says,
        Text(_ASK, columns=tuple(Name(column.name) for column in columns)),
        columns=tuple(column.name for column in columns),
        counts={"compared": examples.count, "rows": len(rows)},
        evidence=(_side_by_side(data, [*columns, *beside], rows),),
        tables={"rows": lambda: examples.table.fetch(f"FROM {examples.table.in_order}").take(rows)},
    )


def suspect(
    screens: "ColumnScreens", says: Text, columns: Sequence[Column], advises: Text | None = None
) -> Finding:
    finding = about_columns(screens.data, Verdict.SUSPECT, says, columns)
    return replace(finding, advises=advises or finding.advises)


def _side_by_side(data: Data, columns: Sequence[Column], rows: "Ints") -> Evidence:
    """Three rows that span the target, with their dates."""
    import numpy as np

    from knowable.tables.in_memory import load, typed

    examples = data.examples
    dates = (column for column in examples.features if typed(data, column).kind == "time")
    dated = [examples.time_column or next(dates, None), *columns[:_COLUMNS_SHOWN], examples.target]
    shown = [column for column in dict.fromkeys(dated) if column]
    rows = rows[:: len(rows) // 200 + 1]
    variables = load(data, shown, rows)
    own = next(variable for variable in variables if variable.column == columns[0])
    # Filled rows say more than empty ones, unless being empty is the point.
    order = np.lexsort((own.codes, variables[-1].codes))
    order = order[~own.missing[order]] if own.missing.mean() < 0.2 else order
    chosen = np.unique(order[(np.array([0.02, 0.5, 0.98]) * len(order)).astype(int)])
    cells: list[list[Value]] = [
        [int(rows[at]) + 1, *(Private(one.spell(float(one.values[at]))) for one in variables)]
        for at in chosen
    ]
    return Evidence("Side by side", ["row", *(column.name for column in shown)], cells)
