"""Steps that saw held-out rows: observed ones, statistics taken by hand, and what a proof moved."""

from collections.abc import Iterator
from dataclasses import replace

from knowable.checks.training._findings import (
    conclude,
    fill_code,
    is_resampled,
    leak,
    line_with_target,
    named,
    not_proved,
)
from knowable.execution.watch.by_hand import Statistic, are_chosen_by_correlation
from knowable.execution.watch.columns import kept_columns
from knowable.execution.watch.evaluations import Evaluation
from knowable.execution.watch.events import Fit
from knowable.execution.watch.lineage.cells import Ints
from knowable.execution.watch.proof.comparing import Proof
from knowable.execution.watch.reading.lines import STATISTICS, likeliest_line
from knowable.execution.watch.sites import Site, Stack
from knowable.execution.watch.watched import Watched
from knowable.findings import Extras, Finding, Name, RefitStep, Severity, Text, Verdict, sentences
from knowable.tables import Data

_RANKS = {"corr", "corrwith", "corrcoef", "pearsonr", "ttest_ind", "r_regression"}
_SCALE = """\
X_train, X_test, y_train, y_test = train_test_split(X, y)
scaler = StandardScaler().fit(X_train)
X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)"""
_ENCODE = """\
X_train, X_test, y_train, y_test = train_test_split(X, y)
step = ...  # the encoding or the selection, such as TargetEncoder() or SelectKBest()
X_train = step.fit_transform(X_train, y_train)
X_test = step.transform(X_test)"""


def find(data: Data) -> Iterator[Finding | Extras]:
    watched: Watched = data.watched
    results = [
        *_observed(watched),
        *_by_hand(watched),
        *_chosen_by_hand(watched),
        *_proved(watched),
    ]
    results += not_proved(watched, of_labels=False)
    if watched.proofs is None:
        nothing = "No observed step was fitted on held-out rows."
    elif all(proof.changed_features for proof in watched.proofs):
        nothing = "No step was fitted on held-out rows, and no training feature moves with them."
    else:
        nothing = (
            "No step was fitted on held-out rows, and no training feature moves with their labels."
        )
    return conclude(data, results, nothing)


def _observed(watched: Watched) -> Iterator[Finding | Extras]:
    by_line: dict[tuple[Stack, str], list[tuple[Fit, Evaluation, Ints]]] = {}
    for evaluation in watched.evaluations:
        if evaluation.is_held_out:
            for step, saw in watched.steps_that_saw(evaluation):
                case = step, evaluation, evaluation.held_out.ids[saw]
                by_line.setdefault((step.stack[:1], step.name), []).append(case)
    for cases in by_line.values():
        cases = [case for case in cases if case[1] in watched.tests] or cases
        step, evaluation, _ = cases[-1]
        saw_labels = _saw_labels(watched, step, evaluation)
        if evaluation not in watched.tests and (evaluation.is_search or not saw_labels):
            note = Text(
                "At {at}, {name} saw the validation rows of {score}. The test rows were kept from it.",
                at=watched.location(step.stack[0]),
                name=Name(step.name),
                score=watched.location(evaluation.site),
            )
            yield Extras(notes=[note])
            continue
        says = "{name} was fitted on {rows} of the {total} held-out rows{labels}. Its output is behind {score}."
        if step.outliers is not None:
            says = "{name} was fitted on {rows} of the {total} held-out rows, and chose which rows reach {score}."
        yield leak(
            watched,
            Verdict.VIOLATION,
            step.stack[0],
            [evaluation for _, evaluation, _ in cases],
            (ids for *_, ids in cases),
            Text(says, name=Name(step.name), labels=", with their labels" if saw_labels else ""),
            advises=Text("Fit it on the training rows only, and then apply it to the others."),
            repair=RefitStep(),
            severity=Severity.MAJOR if saw_labels else Severity.MINOR,
            code=_repair(step, evaluation),
        )


def _saw_labels(watched: Watched, step: Fit, evaluation: Evaluation) -> bool:
    if step.uses_labels:
        return True
    # An imputer or a PCA that is given the whole table has the target among its columns.
    target = watched.target(evaluation.fit) if step.mixes_columns else None
    return bool(target and target.column in kept_columns(step.table, target.source).values())


def _repair(step: Fit, evaluation: Evaluation) -> str:
    name = step.name if step.name.isidentifier() and step.name[0].isupper() else "StandardScaler"
    if step.outliers is not None:
        return f"is_usual = {name}().fit_predict(X_train) == 1\nmodel.fit(X_train[is_usual], y_train[is_usual])"
    if step.ranking is not None and step.kind == "step" and step.support is None:
        name = "SelectKBest"
    if step.kind == "model":
        return "X_train, X_test, y_train, y_test = train_test_split(X, y)\nhelper.fit(X_train, y_train)"
    if evaluation.loop:
        return f"model = make_pipeline({name}(), model)\ncross_val_score(model, X, y)"
    given = "X_train, y_train" if step.uses_labels else "X_train"
    return (
        "X_train, X_test, y_train, y_test = train_test_split(X, y)\n"
        f"step = {name}()\n"
        f"X_train = step.fit_transform({given})\n"
        "X_test = step.transform(X_test)"
    )


def _by_hand(watched: Watched) -> Iterator[Finding]:
    by_line: dict[tuple[Site, str], list[tuple[Statistic, Evaluation]]] = {}
    for evaluation in watched.distinct_tests[::-1]:
        for one in watched.statistics(evaluation):
            doing = {one.statistic, f"nan{one.statistic}", "zscore", "ptp"}
            site = likeliest_line(watched.syntax, evaluation.fit.stack, doing, [one.column])
            # With no such line the value is a constant that happens to be the statistic.
            if site and one.way != "filled by class":
                by_line.setdefault((site, one.way), []).append((one, evaluation))
    for (site, way), cases in by_line.items():
        statistic, columns = cases[0][0].statistic, named(one.column for one, _ in cases)
        says = "Gaps in {columns} were filled with the {statistic}"
        if way == "scaled":
            says = "{columns} {columns:was|were} scaled by the {statistic}"
        says += " of rows that include the {total} held-out ones. That is behind {score}."
        evaluations = list(dict.fromkeys(evaluation for _, evaluation in cases))
        yield leak(
            watched,
            Verdict.VIOLATION,
            site,
            evaluations,
            (one.held_out.ids for one in evaluations),
            Text(says, columns=columns, statistic="range" if statistic == "max" else statistic),
            advises=Text("Take the statistic from the training rows, and use it for all rows."),
            repair=RefitStep(),
            columns=tuple(name.text for name in columns),
            severity=Severity.MINOR,
            code=_SCALE if way == "scaled" else fill_code(statistic),
        )


def _chosen_by_hand(watched: Watched) -> Iterator[Finding]:
    for evaluation in watched.distinct_tests:
        if site := _line_that_ranks(watched, evaluation):
            says = (
                "The model's features are the columns that correlate best with the target over all rows, "
                "the {total} held-out ones included, and not over the training rows. That is behind {score}."
            )
            yield leak(
                watched,
                Verdict.VIOLATION,
                site,
                [evaluation],
                [evaluation.held_out.ids],
                Text(says),
                advises=Text("Choose the features on the training rows only."),
                repair=RefitStep(),
                code=_ENCODE,
            )
            return


def _line_that_ranks(watched: Watched, evaluation: Evaluation) -> Site | None:
    site = likeliest_line(watched.syntax, evaluation.fit.stack, _RANKS, ())
    target = watched.target(evaluation.fit) if site else None
    return site if target and are_chosen_by_correlation(evaluation, target) else None


def _proved(watched: Watched) -> Iterator[Finding]:
    """One finding for the labels and one for the features, unless a step or a statistic explains it."""
    proofs = [
        proof for proof in watched.proofs or () if not is_resampled(watched, proof.evaluation)
    ]
    with_labels = [
        proof
        for proof in proofs
        if proof.with_labels and not _is_explained(watched, proof, labels=True)
    ]
    with_features = [
        proof
        for proof in proofs
        if set(proof.with_features) - set(proof.with_labels)
        and not _is_explained(watched, proof, labels=False)
    ]
    site = None
    if with_labels:
        proof = with_labels[0]
        stack = proof.evaluation.fit.stack
        site = line_with_target(watched, proof.evaluation, proof.with_labels)
        site = site or likeliest_line(watched.syntax, stack, STATISTICS, proof.with_labels)
        finding = _moved(watched, with_labels, site, proof.with_labels, "labels")
        is_own = proof.own_label or len(proof.gone)
        yield replace(finding, code=_ENCODE, causes=("reads-label",) if is_own else ())
    if with_features:
        proof = with_features[0]
        columns = [name for name in proof.with_features if name not in proof.with_labels]
        said_at = site
        site = likeliest_line(watched.syntax, proof.evaluation.fit.stack, STATISTICS, columns)
        if site and site == said_at:
            return
        finding = _moved(watched, with_features, site, columns, "features")
        # A feature that reads the next rows of a series reads what is being forecast.
        if proof.reads_next_rows:
            says = Text("Only the last training rows move, so the code reads ahead in the series.")
            remedy = Text("Make each feature from earlier rows only.")
            finding = replace(finding, says=sentences(finding.says, says), advises=remedy)
            yield replace(finding, code='rows["recent"] = rows["value"].shift(1).rolling(7).mean()')
            return
        yield replace(finding, severity=Severity.MINOR, code=fill_code("mean"))


def _moved(
    watched: Watched, proofs: list[Proof], site: Site | None, columns: list[str], what: str
) -> Finding:
    evaluations = [proof.evaluation for proof in reversed(proofs)]
    says = "In the training rows, {columns} {columns:changes|change} when the {what} of the {total} held-out rows do. "
    return leak(
        watched,
        Verdict.VIOLATION,
        site or evaluations[-1].fit.stack[0],
        evaluations,
        (one.held_out.ids for one in evaluations),
        Text(says + "That is behind {score}.", columns=named(columns), what=what),
        advises=Text(
            "Work {columns:it|them} out from the training rows only.", columns=named(columns)
        ),
        repair=RefitStep(),
        columns=tuple(columns),
    )


def _is_explained(watched: Watched, proof: Proof, *, labels: bool) -> bool:
    evaluation = proof.evaluation
    steps = [step for step, _ in watched.steps_that_saw(evaluation)]
    statistics = watched.statistics(evaluation)
    if _line_that_ranks(watched, evaluation):
        return True
    if labels:
        by_class = any(one.way == "filled by class" for one in statistics)
        return by_class or any(_saw_labels(watched, step, evaluation) for step in steps)
    names = evaluation.fit.table.cells.names
    unexplained = set(proof.with_features) - {one.column for one in statistics}
    return bool(steps or (statistics and not (names and unexplained)))
