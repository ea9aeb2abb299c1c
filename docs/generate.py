"""Prints docs/checks.md from the checks' docstrings: make docs"""

from itertools import groupby

from knowable.checks import all_checks
from knowable.workflows.explain import requirements

PREFACE = """\
Each check looks for one kind of leak, and `knowable explain NAME` prints its entry. A *violation* is a leak that
has been proved, a *suspect* is a sign for a person to look into, and rows are *unchecked* if they could not be
compared. [The study file](study.md#terms) defines the other terms, such as entity and claim. `make docs` writes
this page from the checks' docstrings."""


def page():
    parts = ["# Checks", PREFACE]
    for family, checks in groupby(all_checks().values(), lambda check: check.family):
        parts.append(f"## {family}")
        for check in checks:
            parts += [f"### `{check.name}`", check.explanation, requirements(check)]
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(page())
