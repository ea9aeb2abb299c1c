from collections.abc import Iterator
from typing import TYPE_CHECKING

from knowable.checks.code._probe import CODE, caveats, cell
from knowable.checks.needs import SPLIT
from knowable.checks.registry import check
from knowable.checks.splits._claims import unsplit
from knowable.findings import Evidence, Finding, Name, Text, Value, Verdict
from knowable.tables import Data

if TYPE_CHECKING:
    from knowable.learning.probing.frames import Edit
    from knowable.learning.probing.runs import Output, Runner
    from knowable.learning.variables import Mask

_REMOVED, _RELABELLED = "the held-out rows are removed", "the held-out labels are changed"
_REMEDY = "Fit scalers, imputers, encoders and selections on the training rows only."


@check("reads-test", CODE, SPLIT)
def reads_test(data: Data) -> Iterator[Finding]:
    """A training feature changes when the held-out rows or their labels do.

    `knowable probe` runs the feature code without the held-out examples, and again with their labels
    changed. A scaler, an imputer, an encoding or a selection that was fitted on everything then moves
    the training rows. A dummy column that goes with its category, and category codes that are only
    numbered anew, do not count. With folds, the last is held out.

    Fit each such step on the training rows, and only apply it to the others.
    """
    from knowable.learning.probing.controls import probe_of
    from knowable.learning.probing.cuts import training_rows
    from knowable.learning.probing.runs import EXAMPLES

    if fault := unsplit(data):
        return iter([fault])
    probe, training = probe_of(data), training_rows(data)
    assert training is not None
    runner, found = probe.runner, dict[str, Finding]()
    earlier, runs = len(runner.failures), 0
    for what, edit in _edits(runner, training):
        if not (output := runner.run({EXAMPLES: edit}, what)):
            continue
        runs += 1
        for name in probe.steady:
            if name not in found and (finding := _moved(runner, output, name, training, what)):
                found[name] = finding
        if chosen := _chosen_anew(runner, output, training, what):
            says = Text(
                "Which features the code keeps changes when {what}: {names}.",
                what=what,
                names=tuple(map(Name, chosen)),
            )
            found.setdefault(
                "", Finding(Verdict.VIOLATION, says, Text(_REMEDY), columns=tuple(chosen))
            )
    findings = [*found.values(), *caveats(probe, found, runner.failures[earlier:])]
    if found:
        # Code that only selects passes its columns through, and has been shown to do more.
        findings = [one for one in findings if one.columns or probe.steady]
    counts = {"runs": runs, "examples": int(training.sum())}
    says = Text(
        "No feature of {examples:training row} changed in {runs:run} with other held-out rows or labels. "
        "What was fitted before the call is not seen.",
        **counts,
    )
    return iter(
        findings or [Finding(Verdict.CLEAR if runs else Verdict.UNCHECKED, says, counts=counts)]
    )


def _edits(runner: "Runner", training: "Mask") -> Iterator[tuple[str, "Edit"]]:
    import numpy as np

    from knowable.learning.probing.frames import Edit
    from knowable.learning.probing.runs import EXAMPLES

    yield _REMOVED, Edit(~training)
    if not (target := runner.data.examples.target):
        return
    labels = runner.frames[EXAMPLES][target]
    encoded = labels.combine_chunks().dictionary_encode(null_encoding="encode")
    codes, rows = np.asarray(encoded.indices), np.arange(len(labels))
    firsts = np.unique(codes, return_index=True)[1]
    # Each to another value, and then at random, since a flip keeps the strength of a correlation.
    at_random = np.random.default_rng(runner.data.seed).permutation(rows)
    for donors in (firsts[(codes + 1) % len(firsts)], at_random):
        yield _RELABELLED, Edit(None, {target: labels.take(np.where(training, rows, donors))})


def _moved(
    runner: "Runner", output: "Output", name: str, training: "Mask", what: str
) -> Finding | None:
    import numpy as np

    from knowable.learning.probing.runs import renumbered

    rows, before = (
        np.flatnonzero(runner.moved(output, name) & training),
        runner.whole.features[name],
    )
    if not len(rows) or (what == _REMOVED and renumbered(before, output.features[name], training)):
        return None
    shown: list[Value] = [
        int(rows[0]) + 1,
        cell(before[rows[0]]),
        cell(output.features[name][rows[0]]),
    ]
    table = runner.data.examples.table
    return Finding(
        Verdict.VIOLATION,
        Text(
            "{name} changes on {n:training row} when {what}.",
            name=Name(name),
            n=len(rows),
            what=what,
        ),
        Text(_REMEDY),
        columns=(name,),
        counts={"rows": len(rows)},
        evidence=(Evidence("To reproduce it", ["row", "with all data", "then"], [shown]),),
        tables={"rows": lambda: table.fetch(f"FROM {table.in_order}").take(rows)},
    )


def _chosen_anew(runner: "Runner", output: "Output", training: "Mask", what: str) -> list[str]:
    """The features that come or go, other than those that go with a category of the held-out rows."""
    import numpy as np

    from knowable.learning.probing.runs import is_empty

    def is_dummy(name: str) -> bool:
        values = (runner.whole.features | output.features)[name][training]
        return bool(np.isin(values[~is_empty(values)], [0, 1]).all())

    changed = sorted(runner.whole.features.keys() ^ output.features.keys())
    return [name for name in changed if what == _RELABELLED or not is_dummy(name)]
