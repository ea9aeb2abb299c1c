"""Makes each check a pytest test."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from typing import Any, Unpack

from knowable.errors import LeakError
from knowable.findings import Verdict
from knowable.reports import Report
from knowable.study import Location, StudyKeys, StudyOrTable, as_study
from knowable.study.values import Library
from knowable.tables.data import FeatureFunction
from knowable.workflows.as_in_scikit_learn import with_given_groups
from knowable.workflows.audit import audit, chosen_checks
from knowable.workflows.model_option import Dictionary
from knowable.workflows.probe import probe

_OF_THE_RUN = ("cv", "seed", "function", "sql", "runs", "frames", "model", "dictionary")


class _Options(StudyKeys, total=False):
    """The study's keys, and the further keywords of `audit` and `probe`."""

    cv: Any
    seed: int
    price: bool
    estimator: Any
    metric: str
    model: str
    dictionary: Dictionary
    function: FeatureFunction | str
    sql: Location
    runs: int
    frames: Library


class WaivedError(AssertionError):
    """The check found something, and a waiver covers all of it."""


def assert_no_leaks(
    data: StudyOrTable,
    *,
    only: str | Iterable[str] = (),
    skip: str | Iterable[str] = (),
    strict: bool = False,
    **options: Unpack[_Options],
) -> None:
    """Fail where `knowable audit` exits 1 or 3. The arguments are those of `knowable.audit`.

    Example, on the files that `demo` writes:
        >>> knowable.testing.assert_no_leaks("knowable-demo/repaired.toml", only="timing")
    """
    __tracebackhide__ = True
    given: dict[str, Any] = {**options, "details": False}
    audit(data, only=only, skip=skip, **given).raise_for_leaks(strict=strict)


def parametrize_with_checks(
    data: StudyOrTable,
    *,
    only: str | Iterable[str] = (),
    skip: str | Iterable[str] = (),
    strict: bool = False,
    **options: Unpack[_Options],
) -> Any:
    """A decorator for `def test_leakage(check): check()`. The audit runs once, in the first test.

    A check that does not apply is skipped, unless `only` names it. A waiver is an expected failure,
    so one that no longer matches fails. With `function` or `sql`, the checks of feature code run too.

    Example, on the files that `demo` writes:
        >>> @knowable.testing.parametrize_with_checks("knowable-demo/repaired.toml")
        ... def test_leakage(check):
        ...     check()
    """
    import pytest

    declared: dict[str, Any] = dict(options)
    of_the_run = {key: declared.pop(key) for key in _OF_THE_RUN if key in declared}
    study = as_study(data, **declared)
    if "cv" in of_the_run:
        of_the_run["cv"] = with_given_groups(of_the_run["cv"], declared.get("groups"), study)
    checks, demanded = chosen_checks(study, only, skip)
    names = [check.name for check in checks]

    @cache
    def report() -> Report:
        run = probe if of_the_run.keys() & {"function", "sql"} else audit
        return run(study, only=names, details=False, **of_the_run)

    expected = pytest.mark.xfail(raises=WaivedError, strict=True, reason="waived")
    tests = [
        pytest.param(
            partial(_run, report, name, name in demanded, strict),
            id=name,
            marks=[expected] if study.waives(name) else [],
        )
        for name in names
    ]
    return pytest.mark.parametrize("check", tests)


def _run(report: Callable[[], Report], name: str, required: bool, strict: bool) -> None:
    import pytest

    __tracebackhide__ = True
    whole = report()
    findings = tuple(finding for finding in whole.findings if finding.check == name)
    hosts = tuple(f for f in whole.findings if any(sign.check == name for sign in f.signs))
    waivers = tuple(use for use in whole.waivers if use.waiver.check == name)
    own = replace(
        whole,
        findings=(*findings, *hosts),
        waivers=waivers,
        demanded=frozenset(),
        ask_first=(),
        notes=(),
    )
    if all(finding.verdict is Verdict.SKIPPED for finding in findings) and not (
        required or waivers
    ):
        pytest.skip(findings[0].message)
    own.raise_for_leaks(strict=strict)
    if not all(use.matched for use in waivers):
        raise LeakError(repr(own))
    if reasons := [finding.waived for finding in findings if finding.waived]:
        if waivers:
            raise WaivedError(repr(own))
        pytest.xfail(f"waived: {reasons[0]}")
