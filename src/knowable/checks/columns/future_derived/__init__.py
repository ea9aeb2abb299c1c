"""The check `future-derived`.

`search.py` gathers a `Formula` (see `formula.py`) for each feature that one of three searches can
reproduce: `encodings.py`, `scalings.py` and `windows.py`. `finding.py` judges and words them, and
`repairs.py` computes them again without the rows that they should not have read.

`windows.py` has three parts of its own. `series.py` computes a window, `candidates.py` shortlists
windows on a few rows, and `matching.py` decides whether one really gives a column.
"""

from collections.abc import Iterator

from knowable.checks.needs import FEATURES, TARGET, TIME
from knowable.checks.registry import Need, check
from knowable.findings import Changes, Extras, Finding
from knowable.tables import Data

_SOMETHING_TO_HIDE = Need(
    TARGET.declaration, lambda data: TARGET.met(data) or TIME.met(data) or data.split
)


def _fitted_on_training(data: Data) -> Changes:
    from .repairs import refit_for_a_new_split

    return refit_for_a_new_split(data)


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
def future_derived(data: Data) -> Iterator[Finding | Extras]:
    """A formula reproduces a feature exactly, and it reads later or held-out rows.

    From the table alone, the check recognises leads, centred and forward windows (mean, sum,
    minimum, maximum, median, standard deviation), the target lagged by less than its horizon,
    z-scores over the whole sample or a whole entity, and target encodings over all rows (plain,
    smoothed or leave-one-out). Shifts and windows count rows, in order of `examples.time` within
    each entity, and reach up to 370 rows. They are shortlisted on 6,000 rows in that order, from
    a stretch in which the column varies.

    A formula is tried on every row, and may differ only by one way of rounding. It is a violation
    if it gives every row that can be compared, and needs later or held-out rows. It is a suspect if
    the study declares neither a time nor a split, or if the formula misses a few rows, as when some
    were dropped afterwards. A predictor that merely agrees with a later value on most rows is
    neither. A z-score over the whole sample is minor, unless it is made from the target. One within
    each entity is major, since an entity's later values can follow from its outcome.

    Trailing windows, true lags, and scaling fitted on the training rows stay clear. The lead of a
    calendar, such as tomorrow's holiday, needs a waiver. A copy of the target is left to
    `target-copy`.

    Compute the feature from earlier rows only, and fit scalers and encoders inside each fold.
    `knowable repair` does that where the table allows it.
    """
    from .finding import judge_formulas
    from .search import find_formulas

    formulas = find_formulas(data)
    yield from judge_formulas(data, formulas)
    yield Extras(derivations={formula.column: formula.says for formula in formulas})
