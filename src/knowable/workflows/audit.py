"""Hold the data against the study."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Unpack

from knowable.checks import Check, all_checks, families, select_checks
from knowable.engines.billing import one_bill
from knowable.engines.stopping import StoppedError, never_passing_over_a_stop
from knowable.errors import InputError, suggest
from knowable.findings import Finding, Text, Verdict, each_once
from knowable.findings.details import Details
from knowable.findings.scores import Price
from knowable.findings.small_cells import redacted, without_values
from knowable.reports import Report
from knowable.sources.inputs import Inputs
from knowable.sources.loading import load_data
from knowable.study import Study, StudyOrTable, as_study
from knowable.study.keys import KeysButY, Values
from knowable.tables import Data
from knowable.workflows.as_in_scikit_learn import (
    note_on_a_number_of_folds,
    with_estimators_task,
    with_given_groups,
)
from knowable.workflows.details import (
    gather_details,
    is_cheap_to_read_again,
    refusing_changed_files,
    with_pictures,
)
from knowable.workflows.estimate import estimate_bill
from knowable.workflows.excuses import note_for_the_price
from knowable.workflows.judging import Judged, judge_what_can_be
from knowable.workflows.model_option import Dictionary, sorter_for, with_dictionary
from knowable.workflows.privacy import guarded


def audit(
    data: StudyOrTable,
    y: Values | None = None,
    *,
    cv: Any = None,
    only: str | Iterable[str] = (),
    skip: str | Iterable[str] = (),
    model: str | None = None,
    dictionary: Dictionary | None = None,
    price: bool = False,
    estimator: Any = None,
    metric: str | None = None,
    seed: int = 0,
    details: bool | None = None,
    **declared: Unpack[KeysButY],
) -> Report:
    """Run every check that the study allows, and return the report.

    Args:
        data: A `Study`, the path of a study file or of a table, a pandas, Polars or Arrow frame,
            a numpy array, a sparse matrix or a dict of lists.
        y: Each row's label, in place of `target`. `groups` may then be each row's group.
        cv: A scikit-learn splitter, a number of folds, or `(train, test)` pairs of row positions.
        only: The checks or families to run.
        skip: The checks or families to leave out.
        model: A language model at `OPENAI_BASE_URL`, to sort the features that no person has sorted.
        dictionary: The columns' descriptions for that model, as for `sort`.
        price: Whether to refit a model from the study as it stands to the repaired one.
        estimator: A scikit-learn estimator to price with, in place of the default model.
        metric: What to price in. By default AUC, accuracy or R², as suits the target.
        seed: Decides every sample and fold.
        details: Whether to draw the page's pictures and fingerprint the inputs, which reads the data
            again. By default that is done for up to 5 million rows in all.
        declared: Keys of the study, such as `target`, `entity`, `time`, `split`, `test`,
            `claim`, `horizon` or `events`. They take precedence over those in a study file.

    Example, on the files that `demo` writes:
        >>> report = knowable.audit("knowable-demo/leaky-stays.csv", entity="patient", split="split")
        >>> print(report.verdict, report["entity-overlap"].counts["entities"])
        violation 240
        >>> "late-events" in report
        True
    """
    study = with_dictionary(as_study(data, y=y, **declared), dictionary)
    sorter = sorter_for(model, dictionary, study)
    checks, demanded = chosen_checks(study, only, skip)
    with guarded(study), one_bill(study.max_gigabytes), ExitStack() as ahead:
        cv = with_given_groups(cv, declared.get("groups"), study)
        loaded = load_data(study, cv, seed)
        notes = estimate_bill(loaded, checks, pictures=bool(details))
        loaded = with_estimators_task(loaded, estimator)
        if sorter:
            loaded, remarks = sorter.sorted(loaded)
            notes += remarks
        # Counted first, since a report needs them even if a warehouse stops.
        _ = loaded.examples.count, loaded.examples.entity_count
        wants_price = price or estimator is not None
        if wants_price and loaded.examples.target:
            from knowable.workflows.planning import searching_ahead

            ahead.enter_context(searching_ahead(loaded))
        judged, priced = judge_what_can_be(loaded, checks), None
        try:
            if judged.stop:
                raise judged.stop
            with never_passing_over_a_stop():
                remarks = [*notes, *note_on_a_number_of_folds(loaded)]
                if wants_price:
                    from knowable.workflows import price as pricing

                    priced, on_price = pricing.price(loaded, metric, estimator)
                    remarks += [*on_price, *note_for_the_price(judged.excused if priced else ())]
                report = to_report(
                    loaded, judged, demanded, details=details, price=priced, notes=remarks
                )
                return _with_undeclared_roles(report, loaded)
        except StoppedError as stop:
            why = without_values(str(stop), ()) if study.private else str(stop)
        # This report runs no query.
        notes.append(Text("The audit stopped early. {why}", why=why))
        report = to_report(loaded, judged, demanded, details=False, notes=notes)
        return replace(report, demanded=report.demanded | {"price"}) if wants_price else report


def _with_undeclared_roles(report: Report, data: Data) -> Report:
    # Where the columns were examined, their types are settled, and this look costs little.
    if not (report.examined.get("columns") and data.engine.keeps_order):
        return report
    from knowable.workflows.role_guesses import undeclared_roles

    undeclared = tuple(undeclared_roles(data).items())
    return replace(report, details=replace(report.details, undeclared=undeclared))


def chosen_checks(
    study: Study, only: str | Iterable[str], skip: str | Iterable[str]
) -> tuple[list[Check], list[str]]:
    """The checks to run, and the names that were asked for."""
    _validate_waivers(study)
    only, skipped = _names(only), select_checks(_names(skip))
    checks = select_checks(only) if only else all_checks().values()
    return [one for one in checks if one not in skipped], only


def to_report(
    data: Data,
    judged: Judged,
    demanded: Sequence[str] = (),
    *,
    details: bool | None = None,
    price: Price | None = None,
    notes: Sequence[Text] = (),
) -> Report:
    """The report as a value: all that an output shows is read from the data here."""
    in_full = is_cheap_to_read_again(data) if details is None else details
    findings = [refusing_changed_files(finding, data) for finding in judged.findings]
    findings = [_with_cost(finding, price) for finding in findings]
    judged = replace(judged, findings=findings)
    report = replace(
        report_without_examples(data.study, judged, demanded, data.seed, price, notes),
        rows=data.examples.count,
        entities=data.examples.entity_count,
        details=gather_details(data, judged.extras, in_full=in_full),
    )
    if in_full and not data.study.private:
        report = with_pictures(report)
    # Last, since they say how much a warehouse has read in all.
    report = replace(report, notes=(*data.sources.notes(), *report.notes))
    for table in data.sources.tables_read():
        for fingerprint in table.fingerprints:
            fingerprint.refuse_if_changed()
    return redacted(report) if data.study.private else report


def report_without_examples(
    study: Study,
    judged: Judged,
    demanded: Sequence[str],
    seed: int,
    price: Price | None,
    notes: Sequence[Text],
) -> Report:
    """The part of a report that needs no table. Nothing in it is hidden yet for a private study."""
    ran = {finding.check for finding in judged.findings if finding.verdict is not Verdict.SKIPPED}

    def has_run(check_or_family: str) -> bool:
        return any(check.name in ran for check in select_checks([check_or_family]))

    return Report(
        study=study,
        findings=tuple(sorted(judged.findings, key=lambda finding: finding.order)),
        examined={family: has_run(family) for family in families()},
        waivers=tuple(judged.waivers),
        rows=0,
        entities=None,
        notes=each_once([*judged.notes, *notes]),
        seed=seed,
        details=Details((), (), (), left_out=False),
        ask_first=next((one.ask_first for one in judged.extras if one.ask_first), ()),
        questions=tuple(question for one in judged.extras for question in one.questions),
        bins_by_moment=next(filter(None, (one.bins_by_moment for one in judged.extras)), None),
        price=price,
        is_input=Inputs(study),
        demanded=frozenset(name for name in demanded if not has_run(name)),
    )


def _with_cost(finding: Finding, price: Price | None) -> Finding:
    if not (price and finding.repair and finding.needs_attention) or finding.waived:
        return finding
    own = (cost for cost in price.costs if finding.subject in cost.subjects)
    return replace(finding, cost=next(own, None))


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
