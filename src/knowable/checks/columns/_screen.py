"""What the statistical screens share: when they can run, and how they show a column."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, wraps
from typing import TYPE_CHECKING, Unpack

from knowable.checks.needs import FEATURES, TARGET
from knowable.checks.pictures import columns_alone
from knowable.checks.registry import CheckFunction, Traits, check
from knowable.engines import Column
from knowable.findings import (
    DropColumns,
    Evidence,
    Extras,
    Figure,
    Finding,
    Name,
    Private,
    Text,
    Value,
    Verdict,
)
from knowable.findings.small_cells import is_small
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


def screen(
    name: str, quiet: str = "", **traits: Unpack[Traits]
) -> Callable[[Screen], CheckFunction]:
    """Register a screen, which says `quiet` if it yields nothing."""

    def register(function: Screen) -> CheckFunction:
        @wraps(function)
        def run(data: Data) -> Iterator[Finding | Extras]:
            from knowable.checks.columns._column_screens import screened

            state = screened(data)
            if state.obstacle:
                remedy = Text("Check the target, or bring more rows.")
                yield Finding(Verdict.UNCHECKED, state.obstacle, remedy)
            if not (screens := state.screens):
                return
            yield screens.extras
            findings = [_completed(screens, finding) for finding in function(screens)]
            signs = [finding for finding in findings if finding.verdict is Verdict.SUSPECT]
            if signs or state.obstacle:
                yield from signs
            elif not screens.validator.features:
                yield Finding(Verdict.SKIPPED, Text("No feature varies from row to row."))
            else:
                yield from findings or [_completed(screens, Finding(Verdict.CLEAR, Text(quiet)))]

        usual: Traits = {"leakage": "features", "judges_features": True}
        return check(name, TARGET, FEATURES, family="columns", proves=False, **usual | traits)(run)

    return register


def _completed(screens: "ColumnScreens", finding: Finding) -> Finding:
    """The finding with the rows that were screened, and a picture."""
    if finding.verdict is not Verdict.SKIPPED:
        finding = replace(finding, counts={**finding.counts, "compared": len(screens.sample)})
    columns = [one.column for one in screens.validator.features if one.name in finding.columns]
    if finding.draw or not columns:
        return finding
    return replace(finding, draw=partial(columns_alone, screens, columns))


def cell_value(data: Data, variable: "Variable", value: float) -> Name | Private:
    """A value from the data, as a category or as something that must not travel."""
    from knowable.tables.in_memory import has_value

    spelled = variable.spell(value)
    named = is_category(
        data.study, data.examples, variable.column, spelled, has_value(data, variable, value)
    )
    return Name(spelled) if named else Private(spelled)


def scored(screens: "ColumnScreens", fit: "Fit") -> Text:
    """ "AUC 0.82"."""
    metric, value = screens.validator.score(fit)
    # Accuracy is a share of the rows, and where nothing predicts, it is that of the largest class.
    right_and_wrong = (round(share * len(screens.sample)) for share in (value, 1 - value))
    if screens.data.study.private and metric == "accuracy" and any(map(is_small, right_and_wrong)):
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
    names = tuple(column.name for column in columns)
    rows = np.arange(examples.count) if where is None else np.flatnonzero(where)
    return Finding(
        verdict,
        says,
        Text(_ASK, columns=tuple(map(Name, names))),
        DropColumns(*names),
        columns=names,
        counts={"compared": examples.count, "rows": len(rows)},
        evidence=(_side_by_side(data, [*columns, *beside], rows),),
        tables={"rows": lambda: examples.table.take(rows)},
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
