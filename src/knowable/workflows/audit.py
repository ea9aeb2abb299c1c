"""Hold the data against the study."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from knowable.checks import FAMILIES, Check, all_checks, select_checks
from knowable.errors import InputError, suggest
from knowable.findings import Text, Verdict
from knowable.reports import Report
from knowable.study import Study, as_study
from knowable.tables import Data
from knowable.workflows.details import details
from knowable.workflows.judging import judge
from knowable.workflows.privacy import disclosed, guarded


def audit(
    data: object,
    *,
    test: object = None,
    cv: Any = None,
    only: str | Iterable[str] = (),
    skip: str | Iterable[str] = (),
    price: bool = False,
    estimator: Any = None,
    metric: str | None = None,
    seed: int = 0,
    **declared: Any,
) -> Report:
    """Run every check that the study allows, and return the report.

    Args:
        data: A `Study`, the path of a study file or of a table, or a pandas, Polars or Arrow frame.
        test: A second table, which is held out from the first.
        cv: A scikit-learn splitter, or `(train, test)` pairs of row positions.
        only: The checks or families to run.
        skip: The checks or families to leave out.
        price: Whether to refit a model from the study as it stands to the repaired one.
        estimator: A scikit-learn estimator to price with, in place of the default model.
        metric: What to price in. By default AUC, accuracy or R², as suits the target.
        seed: Decides every sample and fold.
        declared: Keys of the study, such as `target`, `entity`, `time`, `split`, `claim`,
            `horizon` or `events`. They take precedence over those in a study file.
    """
    study = as_study(data, test, **declared)
    checks, demanded = chosen_checks(study, only, skip)
    with guarded(study):
        loaded = Data(study, cv, seed)
        report = run_checks(loaded, checks, demanded)
        if price or estimator is not None:
            report = _priced(loaded, report, metric, estimator)
    return disclosed(report)


def _priced(data: Data, report: Report, metric: str | None, estimator: Any) -> Report:
    from knowable.workflows.price import price

    priced = price(data, metric, estimator)
    return replace(report, price=priced, notes=_notes(data))


def chosen_checks(
    study: Study, only: str | Iterable[str], skip: str | Iterable[str]
) -> tuple[list[Check], list[str]]:
    """The checks to run, and the names that were asked for."""
    _validate_waivers(study)
    only, skipped = _names(only), select_checks(_names(skip))
    checks = select_checks(only) if only else all_checks().values()
    return [one for one in checks if one not in skipped], only


def run_checks(data: Data, checks: Sequence[Check], demanded: Sequence[str] = ()) -> Report:
    rows = data.examples.count
    findings, waivers = judge(data, checks)
    ran = {finding.check for finding in findings if finding.verdict is not Verdict.SKIPPED}
    return Report(
        study=data.study,
        findings=tuple(sorted(findings, key=lambda finding: finding.order)),
        examined={
            family: any(one.name in ran for one in select_checks([family])) for family in FAMILIES
        },
        waivers=tuple(waivers),
        rows=rows,
        entities=data.examples.entity_count,
        notes=_notes(data),
        seed=data.seed,
        details=cache(partial(details, data, ran)),
        ask_first=data.ask_first,
        bins_by_moment=data.bins_by_moment,
        is_input=data.inputs,
        demanded=frozenset(
            name for name in demanded if not any(one.name in ran for one in select_checks([name]))
        ),
    )


def _notes(data: Data) -> tuple[Text, ...]:
    read = [getattr(engine, "bytes_read", None) for engine in data.connections.remote.values()]
    billed = (
        Text("BigQuery read {size} GB.", size=f"{size / 1e9:,.2f}")
        for size in read
        if size is not None
    )
    return (*(note for table in data.tables_read for note in table.notes), *data.notes, *billed)


def _names(given: str | Iterable[str]) -> list[str]:
    listed = [given] if isinstance(given, str) else given
    return [name.strip() for names in listed for name in names.split(",")]


def _validate_waivers(study: Study) -> None:
    for waiver in study.waive:
        if waiver.check not in all_checks():
            hint = suggest(waiver.check, all_checks())
            raise InputError(
                f"A waiver names the check {waiver.check!r}, which does not exist. {hint}"
            )
