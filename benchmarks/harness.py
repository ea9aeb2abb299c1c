"""Runs whole processes side by side, and prints each measurement against its goal."""

import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

DATA = Path(os.environ.get("KNOWABLE_BENCHMARK_DATA", Path(__file__).parent / "data"))


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    output: str


def knowable(*arguments):
    return [sys.executable, "-m", "knowable", *map(str, arguments)]


def python(code, *arguments):
    return [sys.executable, "-c", code, *map(str, arguments)]


def measure(command):
    started = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in (0, 1, 3) or not output:
        raise RuntimeError(f"exit {child.returncode}: {command}")
    return Cost(time.perf_counter() - started, usage.ru_maxrss / 1024, output)


def side_by_side(commands, rounds=3):
    """Median time and peak memory of each command. They take turns, so that noise hits all alike."""
    runs = [{name: measure(command) for name, command in commands.items()} for _ in range(rounds)]
    costs = {}
    for name in commands:
        seconds = statistics.median(run[name].seconds for run in runs)
        costs[name] = Cost(seconds, max(run[name].megabytes for run in runs), runs[0][name].output)
        print(f"  {name:<34}{seconds:8.2f} s {costs[name].megabytes:8,.0f} MB", flush=True)
    return costs


def goal(name, measured, at_most):
    verdict = "met" if measured <= at_most else "MISSED"
    print(f"  {name:<44}{measured:9.2f}  (goal {at_most:.4g}: {verdict})")
