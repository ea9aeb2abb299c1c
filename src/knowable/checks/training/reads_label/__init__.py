from collections.abc import Iterator

from knowable.checks.registry import check
from knowable.checks.training import WATCHED
from knowable.findings import Extras, Finding
from knowable.tables import Data


@check("reads-label", WATCHED, family="training", leakage=("features", "sampling"))
def reads_label(data: Data) -> Iterator[Finding | Extras]:
    """A held-out row's own label decides its features, or whether the row is kept.

    When the model is in use the label is unknown, so no feature or filter can depend on it. In a
    plain run, `knowable watch` recognises one case: missing values that were filled with the mean
    or the median of the row's own class.

    Every other case needs `--prove`, which runs the code again with the held-out labels changed. It
    then runs the code with a single label changed, so that an honest lag of the target, which reads
    the labels of other rows, is not reported. These runs find features that are made from the
    target, target encodings that include the row itself, and outliers that are dropped because of
    their label.

    Make each feature without the target. If you filter rows by the target, filter only the training
    rows.
    """
    from .findings import find

    return find(data)
