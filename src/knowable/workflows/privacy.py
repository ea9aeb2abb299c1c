"""Keeps row-level values out of reports and errors, where the study's privacy asks for it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from knowable.errors import CheckError, InputError
from knowable.findings.small_cells import redacted, without_values
from knowable.reports import Report
from knowable.study import Study


@contextmanager
def guarded(study: Study) -> Iterator[None]:
    if not study.private:
        yield
        return
    try:
        yield
    except Exception as error:
        if not isinstance(error, InputError):
            cause = type(error.__cause__ or error).__name__
            failure: Exception = CheckError(
                f"The work failed with {cause}, whose message is hidden."
            )
        else:
            declared = repr(
                study.model_dump(
                    exclude={
                        "examples": {"source"},
                        "events": {"__all__": {"source"}},
                        "serving": True,
                        "omop": True,
                    }
                )
            )
            known = {
                *re.findall(r"'([^']*)'", declared),
                *re.findall(r"column '([^']*)'", str(error)),
            }
            failure = type(error)(without_values(str(error), known))
    else:
        return
    # Outside the handler, so that the original is not even attached to it.
    raise failure from None


def disclosed(report: Report) -> Report:
    return redacted(report) if report.study.private else report


def refuse_if_private(study: Study, command: str) -> None:
    if study.private:
        raise InputError(
            f"knowable {command} gives rows or exact counts, which the All of Us rule does not let out. "
            'If its output stays inside the workbench, set privacy = "standard".'
        )
