"""Prints docs/checks.md from the checks' docstrings: make docs"""

from itertools import groupby

from knowable.checks import all_checks
from knowable.workflows.explain import requirements


def page():
    parts = ["# Checks", "This page is made from the checks' docstrings by `make docs`."]
    for family, checks in groupby(all_checks().values(), lambda check: check.family):
        parts.append(f"## {family}")
        for check in checks:
            parts += [f"### `{check.name}`", check.explanation, requirements(check)]
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(page())
