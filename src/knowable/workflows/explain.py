"""What the checks look for, in the words of their docstrings."""

import textwrap

from knowable.checks import Check, all_checks, families, select_checks


def explain(check: str | None = None) -> str:
    """The list of checks, or the full explanation of one check or family.

    Example:
        >>> knowable.explain("time-order").splitlines()[2]
        'Training rows are later than held-out rows.'
    """
    if check is not None:
        return "\n\n\n".join(map(_in_full, select_checks([check])))
    checks = all_checks().values()
    width = max(len(one.name) for one in checks)
    lines = []
    for family in families():
        lines.append(family)
        for one in select_checks([family]):
            lead = f"  {one.name:<{width}}  "
            lines += textwrap.wrap(
                one.summary, 100, initial_indent=lead, subsequent_indent=" " * len(lead)
            )
        lines.append("")
    return "\n".join([*lines, "For more on one of them: knowable explain CHECK"])


def _in_full(check: Check) -> str:
    return f"{check.name} ({check.family})\n\n{check.explanation}\n\n{requirements(check)}"


def requirements(check: Check) -> str:
    """Several needs make a list, since one may itself say "this or that". It is valid Markdown too."""
    needs = [need.declaration for need in check.needs]
    if len(needs) > 1:
        says = "Needs all of these:\n\n" + "\n".join(f"- {need}" for need in needs)
    elif needs:
        says = f"Needs {needs[0]}."
    else:
        says = "If the study gives it nothing to check, it is skipped, and the report says why."
    return says if check.proves else f"{says}\n\nWhat it finds is at most a suspect."
