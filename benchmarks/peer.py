"""Runs one peer, at its defaults, on each table of a folder. It runs in the peer's own environment.

Prints, for each table, the names of the peer's checks that raised an alarm.
"""

import contextlib
import json
import os
import sys
import warnings
from pathlib import Path

os.environ |= {
    "DISABLE_DEEPCHECKS_ANONYMOUS_TELEMETRY": "True",
    "DISABLE_LATEST_VERSION_CHECK": "True",
}
os.environ |= {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
warnings.simplefilter("ignore")

import pandas as pd  # noqa: E402

ROLES = ["person", "seen", "split", "y"]


def deepchecks(rows):
    from deepchecks.tabular import Dataset, checks
    from deepchecks.tabular.suite import Suite

    features = [name for name in rows if name not in ROLES and rows[name].dtype.kind != "M"]
    words = [name for name in features if rows[name].dtype.kind == "O"]
    declared = {"label": "y", "features": features, "cat_features": words}
    # Some kinds of leak are about a table that lacks these.
    roles = {"datetime_name": "seen", "index_name": "person"}
    declared |= {role: name for role, name in roles.items() if name in rows}
    sides = [Dataset(rows[rows.split == side], **declared) for side in ("train", "test")]
    # Those of its standard suites that are about leakage, at their default conditions. Its test
    # of identifiers is left out: with the entity as the index, it raises an alarm on nearly any table.
    suite = Suite(
        "leakage",
        checks.DateTrainTestLeakageDuplicates().add_condition_leakage_ratio_less_or_equal(),
        checks.DateTrainTestLeakageOverlap().add_condition_leakage_ratio_less_or_equal(),
        checks.IndexTrainTestLeakage().add_condition_ratio_less_or_equal(),
        checks.TrainTestSamplesMix().add_condition_duplicates_ratio_less_or_equal(),
        checks.FeatureLabelCorrelationChange()
        .add_condition_feature_pps_difference_less_than()
        .add_condition_feature_pps_in_train_less_than(),
        checks.FeatureLabelCorrelation().add_condition_feature_pps_less_than(),
        checks.DataDuplicates().add_condition_ratio_less_or_equal(),
    )
    return [
        result.get_header()
        for result in suite.run(*sides, with_display=False).get_not_passed_checks()
    ]


def cleanlab(rows):
    from cleanlab import Datalab

    features = pd.get_dummies(
        rows.drop(columns=ROLES, errors="ignore").select_dtypes(exclude="datetime"), dtype=float
    )
    features = ((features - features.mean()) / features.std()).fillna(0).to_numpy()
    lab = Datalab({"row": range(len(rows))})
    lab.find_issues(features=features, issue_types={"near_duplicate": {}, "non_iid": {}})
    return lab.get_issue_summary().query("num_issues > 0").issue_type.tolist()


if __name__ == "__main__":
    peer, folder = {"deepchecks": deepchecks, "cleanlab": cleanlab}[sys.argv[1]], Path(sys.argv[2])
    with contextlib.redirect_stdout(sys.stderr):
        alarms = {
            file.stem: peer(pd.read_parquet(file)) for file in sorted(folder.glob("*.parquet"))
        }
    print(json.dumps(alarms))
