"""Makes each check a pytest test."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, Unpack

from knowable.checks import select_checks
from knowable.errors import LeakError
from knowable.findings import Verdict
from knowable.reports import Report
from knowable.study import Location, Study, StudyKeys, StudyOrTable, as_study
from knowable.study.values import Library
from knowable.tables.data import FeatureFunction
from knowable.workflows.audit import audit, chosen_checks
from knowable.workflows.model_option import Dictionary
from knowable.workflows.probe import probe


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


_OF_THE_RUN = _Options.__optional_keys__ - StudyKeys.__optional_keys__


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

    With `function` or `sql`, the checks of feature code run too.

    Example, on the files that `demo` writes:
        >>> knowable.testing.assert_no_leaks("knowable-demo/repaired.toml", only="timing")
    """
    __tracebackhide__ = True
    _report(data, only, skip, options).raise_for_leaks(strict=strict)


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

    study = _study(data, options)
    checks, demanded = chosen_checks(study, only, skip)
    names = [check.name for check in checks]
    report = cache(lambda: _report(data, names, (), options))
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


def _study(data: StudyOrTable, options: Mapping[str, Any]) -> Study:
    return as_study(data, **{key: options[key] for key in options if key not in _OF_THE_RUN})


def _report(
    data: StudyOrTable,
    only: str | Iterable[str],
    skip: str | Iterable[str],
    options: Mapping[str, Any],
) -> Report:
    """The audit, or with feature code the same checks and those of that code."""
    if options.get("function") is None and options.get("sql") is None:
        return audit(data, only=only, skip=skip, details=False, **options)
    checks, demanded = chosen_checks(_study(data, options), only, skip)
    if any(check.family == "code" for check in checks):
        # Code that was given and could not be probed has not passed.
        demanded.append("code")
    # `probe` takes no `skip`, so it is given every name, and reports each that could not run.
    names = [check.name for check in checks]
    report = probe(data, only=names, details=False, **options)
    ran = set(names) - report.demanded
    unmet = (name for name in demanded if ran.isdisjoint(c.name for c in select_checks([name])))
    return replace(report, demanded=frozenset(unmet))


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
