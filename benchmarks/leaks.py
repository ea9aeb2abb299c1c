"""Every kind of planted leak, at three strengths, beside its clean twin: python benchmarks/leaks.py"""

import argparse
import json
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
from harness import peer_python
from kinds import KINDS, Case

import knowable
from knowable.checks import all_checks

SHARES = (0.02, 0.2, 0.6)
PEERS = ("deepchecks", "cleanlab")


def with_one_label(case):
    """The peers take one label, so they get a survival target's event, or the first of several."""
    target = case.declared["target"]
    if isinstance(target, dict):
        target = [target["event"], target["time"]]
    label, *others = [target] if isinstance(target, str) else target
    return case.rows.drop(columns=others).rename(columns={label: "y"})


def trial(task):
    name, share, seed, folder = task
    case = Case(seed, share)
    check, count = KINDS[name](case)
    study = case.study()
    with_one_label(case).to_parquet(Path(folder) / f"{name}-{share}-{seed}.parquet")
    # A twin has to pass the whole audit. A leak has to be found by its own check, or one that explains it better.
    family = all_checks()[check].family == "columns"
    only = () if not share else "columns" if family else check
    report = (knowable.probe if "function" in study else knowable.audit)(
        **study, only=only, seed=seed
    )
    raised = [f for f in report.findings if f.verdict in ("violation", "suspect", "unchecked")]
    own = [f for f in raised if family or f.check == check]
    return {
        "kind": name,
        "file": f"{name}-{share}-{seed}",
        "leaky": bool(share),
        "exact": count is not None,
        "found": bool(own) and count in (None, report[check].counts["rows"]),
        "violation": any(f.verdict == "violation" for f in raised),
        "alarm": " ".join(f.check for f in raised),
    }


def peer_alarms(peer, folder):
    command = [peer_python(peer), Path(__file__).with_name("peer.py"), peer, folder]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def planted(seed, twins, peers):
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor() as pool:
        # The leaks and the first twin share a seed, so that they differ in nothing else.
        tasks = [
            (name, share, seed + 10 * place + max(0, at - len(SHARES)), folder)
            for place, name in enumerate(KINDS)
            for at, share in enumerate((*SHARES, *[0] * twins))
        ]
        results = pd.DataFrame(pool.map(trial, tasks))
        for peer, alarms in zip(
            peers, pool.map(peer_alarms, peers, [folder] * len(peers)), strict=True
        ):
            raised = results.file.map(alarms).map(set)
            # A peer is credited with any alarm that it does not raise on the twin too.
            usual = (
                raised[~results.leaky].groupby(results.kind).agg(lambda sets: set().union(*sets))
            )
            news = raised - results.kind.map(usual)
            results[peer] = news.where(results.leaky, raised).map(bool)
    results["knowable"] = results.found.where(results.leaky, results.alarm != "")
    tools, leaks, clean = ["knowable", *peers], results[results.leaky], results[~results.leaky]
    table = pd.concat(
        {
            f"found of {len(SHARES)}": leaks.groupby("kind", sort=False)[tools].sum(),
            f"false of {twins}": clean.groupby("kind", sort=False)[tools].sum(),
        },
        axis=1,
    )
    print(pd.concat([table, table.sum().to_frame(f"all {len(KINDS)} kinds").T]).to_string())
    exact = leaks[leaks.exact]
    print(f"\nExact leaks found with the exact count: {exact.found.sum()} of {len(exact)}")
    print(
        f"Other leaks found: {leaks.found.sum() - exact.found.sum()} of {len(leaks) - len(exact)}"
    )
    print(
        f"Clean twins with a violation: {clean.violation.sum()} of {len(clean)}; with any alarm: {clean.knowable.sum()}"
    )
    for row in clean[clean.knowable].itertuples():
        print(f"  {row.file}: {row.alarm}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--twins", type=int, default=1)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    options = parser.parse_args()
    planted(options.seed, options.twins, options.peers)
