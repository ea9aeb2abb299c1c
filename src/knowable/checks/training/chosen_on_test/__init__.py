from collections.abc import Iterator

from knowable.checks.registry import check
from knowable.checks.training import WATCHED
from knowable.findings import Extras, Finding
from knowable.tables import Data


@check("chosen-on-test", WATCHED, family="training", leakage="no-test-set")
def chosen_on_test(data: Data) -> Iterator[Finding | Extras]:
    """Early stopping, settings, a threshold or a model were chosen on the rows that are scored.

    The best of many tries scores too well on the rows that were used to pick it. `knowable watch`
    sees boosting that stops early on the scored rows, and a hyperparameter search that was fitted
    on them. It also follows each score through the code, to see whether the score reaches a `max`,
    an `argmax`, a comparison with the best score so far, or an optimiser. With `--prove`, it
    reports any prediction that changes with the held-out labels while no feature does.

    A choice is fine if the code afterwards scores other rows, which played no part in the choice.
    The finding is only a suspect if the sole score is a search's own cross-validation score, or
    comes from rows that the code calls validation rows. The check cannot see a choice that a person
    made between runs.

    Choose on validation rows, or by cross-validation inside the training rows. Then score the test
    rows once.
    """
    from .findings import find

    return find(data)
