"""Makes `cv` and `estimator` mean what they would in the user's own `cross_validate`."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from knowable.findings import Text
from knowable.sources.loading import load_data
from knowable.study import Study, as_study
from knowable.study.roles_by_value import holds_values
from knowable.tables import Data


@dataclass(frozen=True)
class _WithGroups:
    splitter: Any
    groups: Any

    def split(self, X: Any, y: Any, _groups: Any) -> Any:  # noqa: N803
        return self.splitter.split(X, y, self.groups)


def with_given_groups(cv: Any, groups: Any, study: Study) -> Any:
    """Groups that came as values go to the splitter, whatever the entity and the site are."""
    if isinstance(cv, str | type) or not hasattr(cv, "split"):
        return cv
    if not holds_values(groups, study.examples.source):
        return cv
    import numpy as np

    values = np.asarray(groups)
    # scikit-learn takes no groups of several columns, so those stand for the study's own unit.
    is_one_column = values.ndim == 1 and not isinstance(values[0], tuple)
    return _WithGroups(cv, values) if is_one_column else cv


def with_estimators_task(data: Data, estimator: Any) -> Data:
    """Twelve whole numbers are classes to a classifier, and five are amounts to a regressor."""
    if estimator is None or data.study.examples.task or not data.examples.target:
        return data
    from knowable.stats.default_folds import task_of
    from knowable.tables.in_memory import each_target

    task = task_of(estimator)
    for target in each_target(data):
        # A regressor's predictions rank two classes as well as a classifier's do.
        if not target.variable.ordered or target.is_binary or target.is_survival:
            return data
        if task == "classification" and not target.variable.whole:
            return data
    if all(target.has_classes == (task == "classification") for target in each_target(data)):
        return data
    return load_data(as_study(data.study, task=task), data.cv, data.seed) if task else data


def note_on_a_number_of_folds(data: Data) -> list[Text]:
    if not isinstance(data.cv, Integral):
        return []
    from knowable.tables.folds import splitter_for_count

    name = type(splitter_for_count(data)).__name__
    says = "cv={count} was read as {name}({count}), which neither shuffles nor heeds groups."
    return [Text(says, count=str(data.cv), name=name)]
