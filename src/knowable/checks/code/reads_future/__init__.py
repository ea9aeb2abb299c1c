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
    """A feature changes when data that was unknown at its prediction time is taken away.

    `knowable probe` runs the feature code on the data as it stood at an example's prediction time,
    and compares the features with those from the full data. A difference is a violation only if
    everything that the run removed or changed was unknown for that example. That covers:

    - Records that were not yet available, later examples, and end times that were still to come.
    - The example's own label, and other labels whose horizon had not ended.
    - Columns that were not yet `known`, or that are sorted as `after` or `future`.

    The past records of other entities stay in the data. If the study has no time, only the labels
    and those columns are tested. A column or a row that appears or disappears counts as changed
    wherever it holds a value.

    Features that read the same thing make one finding. The finding shows one example with its value
    in both runs, and says what was read and how far ahead. The leak is minor if the features read
    the future only through a statistic of all examples that involves no label, as a scaler does.

    The verdict is unchecked if a feature is not deterministic, if the code fails on the reduced
    data or reads files of its own, or if nothing can be removed from the data. If the code only
    passes a column through, the check does not verify how that column was made.

    Filter each source on its time of availability, with a strict `<`, before doing anything else.
    """
    from .findings import find

    return find(data)
