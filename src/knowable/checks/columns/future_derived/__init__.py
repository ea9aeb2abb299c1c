"""The check `future-derived`.

`search.py` gathers a `Formula` (see `formula.py`) for each feature that one of the searches can
reproduce. `finding.py` judges and words them. A formula brings its own repair, or else `repairs.py`
computes it again without the rows that it should not have read.

| Search | Its own parts |
|---|---|
| `windows.py` | `candidates.py` shortlists windows, `matching.py` tests one, and `direction.py` reads names |
| `time_windows.py`, `residuals.py` | |
| `filters.py` | `filter_screen.py` shortlists pairs, `filter_fit.py` recovers weights, and `smoothers.py` names them |
| `interpolation.py`, `average_fills.py` | `raw_columns.py` finds the column that still has the gaps |
| `class_fills.py` | `fill_cells.py` shortlists a further category, and `fill_averages.py` tests a fill |
| `aggregates.py` | The statistics of `groups.py`, `group_forms.py`, `group_matching.py` and `schedules.py` |
| `encodings.py` | `encoding_keys.py` shortlists categories, and `medians.py` tests a median |
| `countdowns.py` | |
| `scalings.py`, `range_scalings.py` | |

`series.py` and `ordering.py` put the rows in order of time, and `panels.py` finds undeclared series.
`scopes.py` lists the sets of rows on which an encoding, a scaling or a fill may have been fitted.
`row_numbers.py` spares an aggregate or a scaling that the row's number gives just as well.
"""

from collections.abc import Iterator
from dataclasses import replace

from knowable.checks.each_target import for_each_target
from knowable.checks.needs import FEATURES, TARGET, TIME
from knowable.checks.registry import Need, check
from knowable.findings import Changes, Extras, Finding
from knowable.tables import Data
from knowable.tables.single_targets import single_targets

_SOMETHING_TO_HIDE = Need(
    TARGET.declaration, lambda data: TARGET.met(data) or TIME.met(data) or data.split
)


def _fitted_on_training(data: Data) -> Changes:
    from .repairs import refit_for_a_new_split

    first, *others = map(refit_for_a_new_split, single_targets(data))
    for other in others:
        # What one target's search could only drop, another's may know how to fit again.
        refitted = {**other.refitted, **first.refitted}
        dropped = {**other.dropped, **first.dropped}
        dropped = {name: why for name, why in dropped.items() if name not in refitted}
        first = replace(first, refitted=refitted, dropped=dropped)
    return first


@check(
    "future-derived",
    FEATURES,
    _SOMETHING_TO_HIDE,
    family="columns",
    leakage=("preprocessing", "time"),
    precedence=60,
    judges_features=True,
    fitted_on_training=_fitted_on_training,
)
@for_each_target
def future_derived(data: Data) -> Iterator[Finding | Extras]:
    """A formula reproduces a feature exactly, and it reads later or held-out rows.

    The check needs only the table. It tries to compute each feature from the other columns, with
    these formulas:

    - Leads, such as `shift(-1)`, and centred or forward windows over rows or over time. This
      includes a column that is compared with such a window, and the target lagged by less than its
      horizon.
    - Any linear filter that reads ahead, and its residual. Examples are triangular, Gaussian and
      Savitzky-Golay filters, `filtfilt`, a reversed exponential average, a Hodrick-Prescott trend
      and a seasonal decomposition.
    - Missing values that were filled by interpolation, by a backward fill, with an average of later
      rows, or with the average or the mode of the row's own class.
    - An aggregate, a rank or a share over all rows of an entity, or of an hour, day, week, month,
      quarter or year. This includes a value that is centred or scaled by such an aggregate.
    - A row's position counted from its entity's last row, or a flag for that last row, where
      entities have different numbers of rows.
    - Z-scores, min-max scalings, robust scalings, and target encodings by the mean or the median,
      if they were fitted on all rows, or on all but the external test sets. This includes a test
      set that is encoded with its own labels.

    Rows are taken in order of `examples.time` within each entity. If several rows share a time, the
    check also tries as the entity the columns that tell those rows apart, such as a shop and a
    product.

    A formula is tried on every row, and the feature may differ from it only by being rounded in one
    way throughout. The finding is a violation if the formula gives every row that can be compared,
    and needs later or held-out rows. It is a suspect if the study declares neither a time nor a
    split. It is also a suspect if the formula misses a few rows, as happens when some rows were
    dropped after the feature was made. A predictor that merely agrees with a later value on most
    rows is not reported.

    A scaling over the whole sample is a minor leak, unless it is made from the target. A scaling
    within each entity is major, since an entity's later values can be a result of its outcome.

    These features stay clear:

    - Trailing windows and filters, true lags and forward fills.
    - Aggregates over the rows so far, or over the rows that share one time.
    - Anything that was fitted on the training rows without their labels.
    - A row's number within its entity, and the lead of a calendar column, such as tomorrow's
      holiday.

    Some features match a formula and yet may have been fixed in advance. For example, a loan's term
    equals the number of its monthly rows. Such a feature is a suspect until you sort it as `before`
    in `[columns]`. A copy of the target is left to `target-copy`.

    Compute the feature from earlier rows only, and fit scalers and encoders inside each fold.
    `knowable repair` does that where the table allows it.
    """
    from .finding import judge_formulas
    from .search import find_formulas

    formulas = find_formulas(data)
    yield from judge_formulas(data, formulas)
    yield Extras(derivations={formula.column: formula.says for formula in formulas})
