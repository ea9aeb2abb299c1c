"""How often the intervals of `score` cover the truth, how often its threshold warning fires, and its speed.

python benchmarks/scoring.py [coverage] [sites] [thresholds] [speed]
"""

import sys
import time

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_curve

import knowable
from knowable.stats.calibration import CALIBRATION, OBSERVED
from knowable.stats.class_metrics import CLASS_METRICS, as_macro
from knowable.stats.metrics import METRICS, auc_at
from knowable.stats.scoring import Scorer, compare
from knowable.stats.survival_metrics import Landmark
from knowable.stats.thresholds import best_by

TRIALS = 1000
# The truth is the score on so many entities.
POPULATION = 100_000


def clusters(entities, rng):
    """Unequal clusters, and a source of noise with an intraclass correlation of 0.5."""
    entity = np.repeat(np.arange(entities), np.ceil(rng.lognormal(1.5, 0.9, entities)).astype(int))

    def noise():
        return (rng.normal(size=entities)[entity] + rng.normal(size=len(entity))) / np.sqrt(2)

    return entity, noise


def binary(entities, rng, threshold=0.4):
    entity, noise = clusters(entities, rng)
    signal = 1.5 * noise() - 0.8
    y = (signal + 1.7 * noise() > 0) * 1.0
    return Scorer(y, [expit(signal), expit(signal + 0.7 * noise())], entity, False, threshold)


def screening(entities, rng):
    """A sensitivity of about 0.98, so that many trials miss no case."""
    return binary(entities, rng, threshold=0.07)


def one_bin(entities, rng):
    scorer = binary(entities, rng)
    return scorer.take(np.flatnonzero(scorer.predictions[0] < 0.15))


def graded(entities, rng):
    entity, noise = clusters(entities, rng)
    signal = noise()
    y, *guesses = (np.digitize(signal + k * noise(), [0, 1]) * 1.0 for k in (0, 0.5, 0.7))
    return Scorer(y, guesses, entity, True, 0.5)


def survival(entities, rng):
    entity, noise = clusters(entities, rng)
    risk = noise()
    happens, leaves = np.exp(noise() - risk), np.exp(0.5 + noise())
    y = np.column_stack([np.minimum(happens, leaves), happens <= leaves])
    return Scorer(y, [risk, risk + 0.7 * noise()], entity, False, 0.5)


def covers(estimate, truth):
    return np.nan if estimate.low is None else estimate.low <= truth.value <= estimate.high


def coverage():
    cases = [
        (binary, [*CLASS_METRICS, *CALIBRATION]),
        (screening, CLASS_METRICS[:1]),
        (one_bin, [OBSERVED]),
        (graded, [as_macro(METRICS["f1"])]),
        (survival, [METRICS["concordance"], auc_at(Landmark(1), "AUC at a horizon")]),
    ]
    rng, sizes = np.random.default_rng(0), (20, 50, 200)
    print(f"Coverage over {TRIALS:,} trials, of the value / the difference, for {sizes} entities")
    for simulate, metrics in cases:
        everyone = simulate(POPULATION, rng)
        truths = {metric: compare([(everyone, metric)]) for metric in metrics}
        covered = {metric: [] for metric in metrics}
        for entities in np.repeat(sizes, TRIALS):
            scorer = simulate(entities, rng)
            for metric, truth in truths.items():
                found = compare([(scorer, metric)])
                pairs = (found.estimate, truth.estimate), (found.difference, truth.difference)
                covered[metric].append([covers(*pair) for pair in pairs])
        for metric, results in covered.items():
            results = np.reshape(results, (len(sizes), TRIALS, 2))
            cells = "   ".join(f"{a:.1%} / {b:.1%}" for a, b in np.nanmean(results, axis=1))
            name = f"{simulate.__name__}: {metric.label} = {truths[metric].estimate.value:.2f}"
            print(f"  {name:<42} {cells}   no interval: {np.isnan(results[..., 0]).mean():.1%}")


def hospitals(count, rng, size=4.6):
    """The model's signal has another strength at each site."""
    site = np.repeat(np.arange(count), np.ceil(rng.lognormal(size, 0.5, count)).astype(int))
    y = (rng.random(len(site)) < 0.3) * 1.0
    scores = rng.normal(1.2, 0.5, count)[site] * y + rng.normal(size=len(site))
    return y, scores, site


def sites():
    rng, auc = np.random.default_rng(0), METRICS["auc"]

    def estimate(y, scores, site):
        scorer = Scorer(y, [scores], np.arange(len(y)), False, 0.5, sites=site)
        return compare([(scorer, auc)]).estimate

    truth = estimate(*hospitals(10_000, rng))
    print(f"Coverage of the AUC on new sites over {TRIALS:,} trials: by site / by entity")
    for count in (3, 5, 10, 30):
        trials = [hospitals(count, rng) for _ in range(TRIALS)]
        by_site = np.nanmean([covers(estimate(*trial), truth) for trial in trials])
        by_entity = np.nanmean([covers(estimate(*trial[:2], None), truth) for trial in trials])
        print(f"  {count:>2} sites  {by_site:.1%} / {by_entity:.1%}")


def thresholds():
    rng, grid = np.random.default_rng(0), np.arange(0, 1, 0.01)

    def drawn(rows):
        chances = expit(1.5 * rng.normal(size=rows) - 0.8)
        return (rng.random(rows) < chances) * 1.0, chances

    def youden(y, chances):
        alarms, hits, cuts = roc_curve(y, chances, drop_intermediate=False)
        on_grid = [np.searchsorted(-cuts, -cut, "right") - 1 for cut in grid]
        merit = hits - alarms
        return float(cuts[merit.argmax()]), grid[merit[on_grid].argmax()]

    choices = {
        "tuned on these rows": lambda own, _: own[0],
        "on these rows, to 3 decimals": lambda own, _: round(own[0], 3),
        "on these rows, to 2 decimals": lambda own, _: round(own[0], 2),
        "on these rows, in steps of 0.01": lambda own, _: own[1],
        "tuned on other rows": lambda _, other: other[0],
        "on other rows, to 3 decimals": lambda _, other: round(other[0], 3),
        "on other rows, to 2 decimals": lambda _, other: round(other[0], 2),
        "fixed: 0.1, 0.2, 0.3 or 0.4": lambda *_: rng.integers(1, 5) / 10,
        "any from 0.05 to 0.95, 2 decimals": lambda *_: rng.integers(5, 96) / 100,
    }
    sizes = (100, 1000, 10_000)
    print(f"How often the warning fires over {TRIALS:,} trials, for {sizes} rows")
    fired = {name: [] for name in choices}
    for rows in np.repeat(sizes, TRIALS):
        test = drawn(rows)
        best = youden(*test), youden(*drawn(rows))
        for name, choose in choices.items():
            threshold = float(choose(*best))
            fired[name].append(
                threshold != 0.5 and bool(best_by(*test, np.arange(rows), threshold))
            )
    for name, results in fired.items():
        shares = np.reshape(results, (len(sizes), TRIALS)).mean(axis=1)
        print(f"  {name:<34}", *(f"{share:6.1%}" for share in shares))


def speed():
    rng, rows = np.random.default_rng(0), 1_000_000
    entity = rng.integers(0, rows // 5, rows)
    signal = rng.normal(size=rows) + rng.normal(size=rows // 5)[entity]
    table = pd.DataFrame({"id": entity, "p": expit(signal), "site": entity % 50})
    table["y"] = (rng.random(rows) < table.p) * 1
    table["same"] = table.groupby("id").y.transform("first")
    table["grade"] = np.digitize(signal, [-1, 0, 1, 2])
    table["guess"] = np.digitize(signal + rng.normal(size=rows), [-1, 0, 1, 2])
    table["days"] = np.ceil(rng.exponential(365 * np.exp(-signal)))
    cohort = table[:100_000].assign(id=lambda rows: rows.id % 20_000)
    timed = {"target": {"time": "days", "event": "y"}, "horizon": 365}
    runs = {
        "1,000,000 rows, no entity": (table, "p", {"target": "y"}),
        "1,000,000 rows, 200,000 entities": (table, "p", {"target": "same", "entity": "id"}),
        "the same, in 50 sites": (table, "p", {"target": "same", "entity": "id", "site": "site"}),
        "the same, five classes": (table, "guess", {"target": "grade", "entity": "id"}),
        "survival, 100,000 rows, 20,000 entities": (cohort, "p", {**timed, "entity": "id"}),
    }
    knowable.score(table[:1000], "p", target="y")
    for name, (frame, prediction, study) in runs.items():
        start = time.process_time()
        knowable.score(frame, prediction, **study)
        print(f"  {name:<42} {time.process_time() - start:.1f} s of CPU")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (coverage, sites, thresholds, speed)}
    for name in sys.argv[1:] or parts:
        parts[name]()
