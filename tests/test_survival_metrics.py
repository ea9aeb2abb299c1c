import numpy as np
import pytest
from sksurv.metrics import concordance_index_censored, cumulative_dynamic_auc
from sksurv.util import Surv

from knowable.stats.metrics import METRICS, Predictions, auc_at
from knowable.stats.scoring import Scorer
from knowable.stats.survival_metrics import Landmark

CONCORDANCE = METRICS["concordance"]


def followed(seed, rows=120):
    """Times, events and risks, with many ties in time and in risk."""
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=rows)
    happens, leaves = rng.exponential(6 * np.exp(-risk)), rng.exponential(9, rows)
    y = np.column_stack([np.ceil(np.minimum(happens, leaves)), happens <= leaves])
    return y, (2 * risk).round(), rng


@pytest.mark.parametrize("clusters", [7, 120])
@pytest.mark.parametrize("seed", range(2))
def test_concordance_without_each_cluster_equals_scikit_survival(seed, clusters):
    y, risk, rng = followed(seed)
    member = rng.permutation(len(y)) % clusters
    kept = [member != out for out in range(clusters + 1)]
    wanted = [concordance_index_censored(y[k, 1] == 1, y[k, 0], risk[k])[0] for k in kept]
    found = CONCORDANCE.without_each(Predictions(y, risk, np.ones(len(y)), member, clusters))
    assert found == pytest.approx(wanted, abs=1e-12)


def test_a_weight_counts_as_so_many_copies():
    y, risk, rng = followed(2)
    copies = rng.integers(1, 4, len(y))
    weighted = Predictions(y, risk, copies / 3, np.arange(len(y)) % 5, 5)
    y, risk = y.repeat(copies, axis=0), risk.repeat(copies)
    outcomes = Surv.from_arrays(y[:, 1] == 1, y[:, 0])
    assert CONCORDANCE.without_each(weighted)[-1] == pytest.approx(
        concordance_index_censored(y[:, 1] == 1, y[:, 0], risk)[0]
    )
    assert auc_at(Landmark(4), "").without_each(weighted)[-1] == pytest.approx(
        cumulative_dynamic_auc(outcomes, outcomes, risk, [4])[1]
    )


@pytest.mark.parametrize("horizon", [1, 3, 7.5])
def test_auc_at_a_horizon_equals_scikit_survival(horizon):
    y, risk, _ = followed(3)
    outcomes = Surv.from_arrays(y[:, 1] == 1, y[:, 0])
    scorer = Scorer(y, [risk], np.arange(len(y)) // 3, False, 0.5)
    found = scorer.score(auc_at(Landmark(horizon), "")).by_row.estimate
    assert found.value == pytest.approx(
        cumulative_dynamic_auc(outcomes, outcomes, risk, [horizon])[1]
    )
    assert found.low < found.value < found.high


@pytest.mark.parametrize("y", [[[1, 0], [2, 0], [3, 0]], [[2, 1], [2, 1], [1, 0]], [[1, 1]]])
def test_no_comparable_pair_gives_no_concordance(y):
    rows = np.arange(len(y))
    scorer = Scorer(np.array(y, float), [rows * 1.0], rows, False, 0.5)
    assert scorer.score(CONCORDANCE).by_row.estimate.value is None
