from collections.abc import Iterator

from knowable.checks.code import CODE
from knowable.checks.registry import Need, check
from knowable.findings import Extras, Finding
from knowable.tables import Data


def _has_something_unknown(data: Data) -> bool:
    examples = data.examples
    declared = data.study.outcome.time or any(spec.unknowable for spec in examples.bins.values())
    return bool(examples.time_column or examples.target or declared)


_UNKNOWN = Need("examples.time (--time) or examples.target (--target)", _has_something_unknown)


@check("reads-future", CODE, _UNKNOWN, family="code", leakage="time", answers="record-times")
def reads_future(data: Data) -> Iterator[Finding | Extras]:
    """A feature changes when nothing but the unknowable is taken away.

    `knowable probe` runs the feature code on data as it stood. A run convicts only if all that it
    removed or changed was unknowable for that example: records not yet available, later examples, labels
    whose horizon had not ended, its own label, columns not yet `known` or binned `after` or `future`,
    and end times still to come. Other entities' pasts stay. With no time, only the labels and such
    columns are tested. A column or a row that comes or goes has changed wherever it holds a value.

    Features that read the same thing make one finding. It gives one example with both values, what was
    read, and how far ahead. It is minor if they read the future only through a statistic of all
    examples that involves no label, as a scaler does.

    A feature that is not deterministic, code that fails on cut data or reads its own files, and data
    from which nothing can be removed are unchecked. How a column that is only passed through was made
    is not verified.

    Filter each source on its time of availability, with a strict `<`, before anything else.
    """
    from .findings import find

    return find(data)
