"""The columns that one peer flags in each table, at its defaults. It runs in the peer's own environment.

Reads a JSON object of files and their targets, and prints the flagged columns of each file for each way
of counting.
"""

import contextlib
import json
import sys

from peer import pd


def targetleak(rows, target):
    from targetleak import analyse

    found = [finding for finding in analyse(rows, target) if finding.column]
    return {
        "targetleak, critical": [one.column for one in found if one.severity == "critical"],
        "targetleak, with warnings": [one.column for one in found if one.severity != "info"],
    }


def deepchecks(rows, target):
    from deepchecks.tabular import Dataset
    from deepchecks.tabular.checks import FeatureLabelCorrelation

    scores = FeatureLabelCorrelation().run(Dataset(rows, label=target), with_display=False).value
    # The threshold of the check's own default condition.
    return {"deepchecks": [name for name, score in scores.items() if score >= 0.8]}


if __name__ == "__main__":
    peer, flagged = {"targetleak": targetleak, "deepchecks": deepchecks}[sys.argv[1]], {}
    with contextlib.redirect_stdout(sys.stderr):
        for file, target in json.loads(sys.argv[2]).items():
            for way, columns in peer(pd.read_csv(file), target).items():
                flagged.setdefault(way, {})[file] = columns
    print(json.dumps(flagged))
