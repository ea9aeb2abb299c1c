"""The whole audit on generated honest studies: python benchmarks/false_alarms.py [--seed N]

Any violation, suspect or unchecked finding is a false alarm.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from harness import goal
from honest_studies import DESIGNS

import knowable


def alarms(seed):
    design = DESIGNS[seed % len(DESIGNS)]
    report = knowable.audit(**design(np.random.default_rng(seed)), details=False)
    return [
        f"{design.__name__} {seed}: {finding.verdict} {finding.check}: {finding.message}"
        for finding in report.findings
        if finding.needs_attention and not finding.shown_under
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="that of the first study")
    parser.add_argument("--studies", type=int, default=300)
    options = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(alarms, range(options.seed, options.seed + options.studies)))
    for lines in filter(None, results):
        print(*lines, sep="\n")
    alarmed = sum(map(bool, results))
    print(f"{alarmed} of {len(results)} honest studies raised an alarm.")
    goal("False alarms, per cent", 100 * alarmed / len(results), 3)
