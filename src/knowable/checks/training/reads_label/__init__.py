from collections.abc import Iterator

from knowable.checks.registry import check
from knowable.checks.training import WATCHED
from knowable.findings import Extras, Finding
from knowable.tables import Data


@check("reads-label", WATCHED, family="training", leakage=("features", "sampling"))
def reads_label(data: Data) -> Iterator[Finding | Extras]:
    """A held-out row's features, or its being kept, depend on its own label.

    In use the label is unknown, so no such feature or filter can be had. `knowable watch` recognises gaps that
    were filled with the mean or the median of the row's own class. All else needs `--prove`, which runs
    the code with the held-out labels changed, and then with a single one changed, so that an honest lag of
    the target does not count. It finds features that are made from the target, encodings that include
    the row itself, and outliers that are dropped by their label.

    Make each feature without the target, and apply a filter on the target to the training rows only.
    """
    from .findings import find

    return find(data)
