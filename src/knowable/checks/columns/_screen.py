"""What the statistical screens share: when they can run, and how they word a finding.

All screens work on one sample of the rows. They compare models by their *skill* out of fold, which
is R² for a quantity and Brier skill for classes: 0 is no better than the mean, and 1 is exact.

A screen's `search.py` looks for columns, and its `__init__.py` turns them into findings. A search
often asks what the other columns predict, and a second leak among those would hide the first. So
`ColumnScreens` calls the searches in this order, and tells the later ones what the earlier found:

1. The *plain leaks*: columns that are declared or proved to leak, and those that
   `telling-identifier`, `target-arithmetic`, `telling-nulls` and `follow-up-time` find.
2. `pure-value`, whose model leaves out the plain leaks and any column that dominates without them.
3. `dominant-column`, whose model leaves out the plain leaks and the columns with a pure value.
4. `related-column`, which starts from all of those.

Each of several targets is screened apart. A survival target is screened as its event, and
`follow-up-time` then holds each column against the time as well.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, wraps
from typing import TYPE_CHECKING, TypeAlias, Unpack

from knowable.checks.each_target import over_targets
from knowable.checks.needs import FEATURES, TARGET
from knowable.checks.pictures import columns_alone
from knowable.checks.registry import CheckFunction, Need, Traits, check
from knowable.checks.wording import named
from knowable.engines import Column
from knowable.findings import DropColumns, Extras, Figure, Finding, Name, Private, Text, Verdict
from knowable.findings.small_cells import is_small
from knowable.tables import Data
from knowable.tables.personal import is_category

if TYPE_CHECKING:
    from knowable.checks.columns._column_screens import ColumnScreens
    from knowable.checks.columns._finding_rows import FindingRows
    from knowable.stats.cross_validation import CrossValidator, Fit
    from knowable.stats.variables import Variable

Screens: TypeAlias = "ColumnScreens"
"""What a screen is given: the `data`, the `sample`, a `validator` that fits models on that sample,
and the result of each search. The class needs scikit-learn, so it is imported only when one runs.
"""

Screen = Callable[[Screens], Iterable[Finding | Extras]]

# With the row number, the date and the target, more columns than this make too wide a table.
_COLUMNS_SHOWN = 4
_ASK = (
    "Ask someone who knows the process whether {columns} {columns:has its|have their} value at the "
    "moment of prediction. If not, add {columns:it|them} to examples.ignore (--ignore); if so, waive this "
    "finding with the reason."
)
_TAKE_OUT = "Take {elements} out where the features are made. A repair leaves out all of {columns}."
_ASK_OF_ELEMENTS = (
    "Ask someone who knows the process whether {elements} {elements:has its|have their} value at the "
    "moment of prediction. If so, waive this finding with the reason. If not, take "
    "{elements:it|them} out where the features are made. A repair leaves out all of {columns}."
)


def screen(
    name: str, if_clear: str = "", examines: Need = FEATURES, **traits: Unpack[Traits]
) -> Callable[[Screen], CheckFunction]:
    """Register a screen as a check, which says `if_clear` if the screen yields nothing.

    It is skipped without a target, or without what it `examines`.
    """

    def register(function: Screen) -> CheckFunction:
        @wraps(function)
        def run(data: Data) -> Iterable[Finding | Extras]:
            from knowable.checks.columns._column_screens import each_screened

            results = [list(_results(function, if_clear, *one)) for one in each_screened(data)]
            if len(results) == 1:
                return results[0]
            names = (target.name for target in data.examples.targets)
            return over_targets(dict(zip(names, results, strict=True)))

        usual: Traits = {"leakage": "features", "judges_features": True}
        return check(name, TARGET, examines, family="columns", proves=False, **usual | traits)(run)

    return register


def _results(
    function: Screen, if_clear: str, screens: "Screens | None", obstacle: Text | None
) -> Iterator[Finding | Extras]:
    """What a screen says of one target."""
    if obstacle:
        yield Finding(Verdict.UNCHECKED, obstacle, Text("Check the target, or bring more rows."))
    if not screens:
        return
    if screens.sample.features:
        yield screens.extras
    results = list(function(screens))
    yield from (result for result in results if isinstance(result, Extras))
    findings = [result for result in results if isinstance(result, Finding)]
    findings = findings or [Finding(Verdict.CLEAR, Text(if_clear))]
    suspects = [finding for finding in findings if finding.verdict is Verdict.SUSPECT]
    if suspects or obstacle:
        findings = suspects
    elif screens.sample.features and not screens.validator.features:
        findings = [Finding(Verdict.SKIPPED, Text("No feature varies from row to row."))]
    yield from (_completed(screens, finding) for finding in findings)


def _completed(screens: Screens, finding: Finding) -> Finding:
    """The finding with the number of rows that were screened, and a picture."""
    if finding.verdict is not Verdict.SKIPPED:
        finding = replace(finding, counts={**finding.counts, "compared": len(screens.sample)})
    features = screens.validator.features
    columns = [feature.column for feature in features if feature.name in finding.columns]
    if finding.draw or not columns:
        return finding
    return replace(finding, draw=partial(columns_alone, screens, columns))


def cell_value(data: Data, variable: "Variable", value: float) -> Name | Private:
    """A value from the data: a `Name` if it is a category, or else `Private`, which reports hide."""
    from knowable.tables.elements import whole
    from knowable.tables.in_memory import has_value

    spelled, condition = variable.spell(value), has_value(data, variable, value)
    columns = {variable.column, whole(variable.column)}
    if all(is_category(data.study, data.examples, one, spelled, condition) for one in columns):
        return Name(spelled)
    return Private(spelled)


def scored(screens: Screens, fit: "Fit", by: "CrossValidator | None" = None) -> Text:
    """The score of a fit in words, such as "AUC 0.82". It was made `by` the usual validator, or this one."""
    metric, value = (by or screens.validator).score(fit)
    # Accuracy is a share of the rows, and where nothing predicts, it is that of the largest class.
    # So in a private study it could give away a small count.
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
    rows: "FindingRows | None" = None,
) -> Finding:
    """A finding that `columns` should be dropped, with a few of their values `beside` some others.

    It is about every row, unless `rows` says otherwise. Findings that are given the same `rows`
    share one read of the table.
    """
    from knowable.checks.columns._finding_rows import FindingRows
    from knowable.tables.elements import whole

    shown = [*columns, *beside][:_COLUMNS_SHOWN]
    rows = rows or FindingRows(data, shown)
    wholes = list(dict.fromkeys(map(whole, columns)))
    names = tuple(column.name for column in wholes)
    advice = Text(_ASK, columns=named(wholes)) if verdict is Verdict.SUSPECT else None
    if elements := named(column for column in columns if column not in wholes):
        template = _ASK_OF_ELEMENTS if advice else _TAKE_OUT
        advice = Text(template, elements=elements, columns=named(wholes))
    return Finding(
        verdict,
        says,
        advice,
        DropColumns(*names),
        columns=names,
        counts={"compared": data.examples.count, "rows": len(rows.positions)},
        evidence=(rows.side_by_side(shown),),
        tables={"rows": partial(data.examples.table.take, rows.positions)},
    )


def suspect(screens: Screens, says: Text, variable: "Variable") -> Finding:
    """A screen's usual finding: this one column is a suspect."""
    return about_columns(screens.data, Verdict.SUSPECT, says, [variable.column])
