"""Runs the feature code on edited data, within a budget."""

from functools import cached_property

from knowable.errors import InputError
from knowable.progress import announce
from knowable.stats.variables import Mask
from knowable.tables import Data
from knowable.tables.data import FeatureCode

from .alignment import Aligner
from .comparing import Output, moved
from .frames import Edit, Frame
from .unknown_columns import UnknownColumn, unknown_columns

EXAMPLES = ""
"""The name of the examples among the tables, which no source can have."""


class Runner:
    """Holds the input tables and counts the runs. Making one runs the baseline."""

    def __init__(self, data: Data, code: FeatureCode) -> None:
        self.data, self.budget, self.runs = data, code.most_runs, 0
        self._code, examples = code, data.examples
        self.key = examples.key_or_implied
        if not self.key:
            raise InputError("knowable probe needs examples.key, or an entity and a time.")
        sources = {name: data.sources.events(name) for name in data.study.events}
        self.examples = Frame(examples.table, data.study.moment.zone, code.library)
        self.frames = {EXAMPLES: self.examples}
        for name, table in sources.items():
            self.frames[name] = Frame(table, data.study.moment.zone, code.library)
        self._aligner = Aligner(data, self.examples, self.key)
        self.failures: list[str] = []
        self.tied_rows: dict[str, Mask] = {}
        """For features that break ties by chance, the examples on which a change shows nothing."""
        self.moved_with_ties: dict[str, None] = {}
        """Those of these features that have moved in any run, as an ordered set."""
        try:
            self.baseline = self._run({}, "all of the data")
        except _CodeError as error:
            says = f"The feature code fails on the whole data. {error}"
            raise InputError(says) from error.__cause__
        if not self.baseline.features:
            raise InputError("The feature code returns only the key, and no feature.")

    @cached_property
    def unknown(self) -> list[UnknownColumn]:
        """The columns of the examples that have, or may have, cells not known at the moment."""
        return unknown_columns(self.data, self.examples, self.key)

    def run(self, edits: dict[str, Edit], what: str, *, may_fail: bool = False) -> Output | None:
        """Runs the code with some tables edited. `what` describes the run in the progress messages.

        Returns None if the budget is spent or the code fails. A failure is recorded unless it `may_fail`.
        """
        if self.runs >= self.budget:
            return None
        try:
            return self._run(edits, what)
        except (_CodeError, InputError) as error:
            if not may_fail:
                self.failures.append(str(error))
            return None

    def moved(self, output: Output, feature: str) -> Mask:
        """Where the feature is not what it was in the baseline."""
        return self.without_ties(moved(self.baseline, output, feature), feature)

    def without_ties(self, rows: Mask, feature: str) -> Mask:
        """Those of the changed `rows` that no tie between records can explain."""
        if feature not in self.tied_rows:
            return rows
        if rows.any():
            self.moved_with_ties[feature] = None
        return rows & ~self.tied_rows[feature]

    def _run(self, edits: dict[str, Edit], what: str) -> Output:
        self.runs += 1
        announce(f"Run {self.runs} of at most {self.budget}: {what}")
        edits = dict.fromkeys(self.frames, Edit()) | edits
        tables = {name: frame.native(edits[name]) for name, frame in self.frames.items()}
        try:
            result = self._code.call(tables.pop(EXAMPLES), tables)
            # A lazy frame is collected here, so that its errors count as the code's own.
            if hasattr(result, "collect_schema") and not hasattr(result, "shape"):
                result = result.collect()
        except (Exception, SystemExit) as error:
            first_line = str(error).partition("\n")[0]
            detail = "" if self.data.study.private else f": {first_line}"
            raise _CodeError(type(error).__name__ + detail) from error
        return self._aligner.align(result, edits[EXAMPLES])


class _CodeError(Exception):
    """The user's code raised an exception."""
