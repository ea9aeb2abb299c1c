"""The study as it would be with one of its targets alone, for all that looks at one label at a time."""

from dataclasses import dataclass, replace
from typing import Any, cast

from knowable.engines import Column
from knowable.study import Study
from knowable.tables import Data
from knowable.tables.data import Sources, once, once_for_each_split
from knowable.tables.positive import declared_positive


@dataclass(frozen=True, eq=False)
class _UnderAnotherStudy:
    """The very same sources, with another study."""

    original: Sources
    study: Study

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)


def single_targets(data: Data) -> list[Data]:
    """One for each target, and for a survival target one for its event and one for its time.

    The other targets are no features there either.
    """
    return _each_alone(data) if len(data.examples.outcome_columns) > 1 else [data]


def single_labels(data: Data) -> list[Data]:
    """Like `single_targets`, but a survival target stays whole."""
    return [data] if data.examples.follow_up else single_targets(data)


@once_for_each_split
def _each_alone(data: Data) -> list[Data]:
    # A splitter that looks at the labels would otherwise give each target other folds.
    folds = None if data.cv is None else data.folds()
    return [replace(_alone(data, column), cv=folds) for column in data.examples.outcome_columns]


@once
def _alone(data: Data, column: Column) -> Data:
    examples, spec = data.examples, data.study.examples
    update: dict[str, object] = {"target": column.name}
    if column == examples.follow_up:
        update |= {"positive": None, "task": "regression"}
    elif examples.follow_up:
        update |= {"task": None}
    else:
        update |= {"positive": declared_positive(data, column)}
    if spec.features is None:
        others = (other.name for other in examples.outcome_columns if other != column)
        update["ignore"] = (*spec.ignore, *others)
    study = data.study.model_copy(update={"examples": spec.model_copy(update=update)})
    return Data(cast("Sources", _UnderAnotherStudy(data.sources, study)), seed=data.seed)
