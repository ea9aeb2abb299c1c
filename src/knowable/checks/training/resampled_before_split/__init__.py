from collections.abc import Iterator

from knowable.checks.registry import check
from knowable.checks.training import WATCHED
from knowable.findings import Extras, Finding
from knowable.tables import Data


@check(
    "resampled-before-split", WATCHED, family="training", leakage=("preprocessing", "duplicates")
)
def resampled_before_split(data: Data) -> Iterator[Finding | Extras]:
    """Copies or synthetic rows tie the training rows to the held-out ones.

    Oversampling before the split puts copies of one row on both sides, or makes training rows out
    of held-out rows. A sampler that cleans the data, such as Tomek links, removes exactly those
    held-out rows that are hard to classify. Either way the score is too good. Copies that were
    already in the loaded file are not the code's doing, and are left to `duplicate-rows`.

    Two other cases are only suspects: random undersampling before the split, and resampling of the
    held-out rows alone. They do not tie the sides together, but they change which rows are scored.

    Split first, and resample only the training rows. In cross-validation, use imbalanced-learn's
    pipeline.
    """
    from .findings import find

    return find(data)
