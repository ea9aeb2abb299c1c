"""Prints the tests that `make test` leaves to `make test-all`, from a JUnit file: make slow-tests"""

import sys
from collections import defaultdict
from statistics import mean
from xml.etree import ElementTree

# The seconds that the quick tests may take, summed. Two cores then finish in about two minutes.
BUDGET = 220
# Every check's planted leak and clean twin are tested, whatever that takes.
ALWAYS = "tests/checks/test_every_check.py"


def slow_tests(report):
    times = defaultdict(list)
    for case in ElementTree.parse(report).iter("testcase"):
        file = case.get("classname").replace(".", "/") + ".py"
        times[file, case.get("name").partition("[")[0]].append(float(case.get("time")))
    # The tests with the quickest cases fill the budget.
    spent = 0
    for file, name in sorted(times, key=lambda test: (test[0] != ALWAYS, mean(times[test]))):
        spent += sum(times[file, name])
        if spent > BUDGET:
            yield f"{file}::{name}"


if __name__ == "__main__":
    print(*sorted(slow_tests(sys.argv[1])), sep="\n")
