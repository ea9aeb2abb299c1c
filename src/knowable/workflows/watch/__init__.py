"""Watch training code as it runs, and judge what it did."""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Self, Unpack

from knowable.errors import InputError
from knowable.execution.watch.hooks import observing, paused
from knowable.execution.watch.programs import Program
from knowable.execution.watch.recorder import Recorder
from knowable.study import Location, StudyKeys
from knowable.workflows.model_option import Dictionary
from knowable.workflows.watch.options import Options

if TYPE_CHECKING:
    from knowable.execution.watch.proof.scratch import Scratch
    from knowable.reports import Report


class Watch:
    """One watch of some training code. `report` holds what it found."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._recorder = Recorder(keeps_data=options.price)
        self._scratch: Scratch | None = None
        self._hooks = ExitStack()
        self._is_over = False
        self._report: Report | None = None

    def __enter__(self) -> Self:
        if self._is_over:
            raise InputError("This watch is over. Start another with knowable.watch().")
        if self._options.prove and not self._scratch:
            raise InputError(
                "A proof runs the code again, so it needs a file: knowable.watch(FILE, prove=True)."
            )
        self._hooks.enter_context(observing(self._recorder))
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over = True
        self._hooks.close()

    def execute(
        self, target: str, arguments: Sequence[str] = (), *, is_module: bool = False
    ) -> None:
        program = Program.named(target, tuple(arguments), is_module=is_module)
        if self._options.prove:
            from knowable.execution.watch.proof.scratch import Scratch

            self._scratch = Scratch(program)
            self._recorder = Recorder(keeps_data=self._options.price, tape=self._scratch.tape)
        started = time.monotonic()
        with self:
            program.run(self._recorder.run.code)
        if self._scratch:
            self._scratch.seconds = time.monotonic() - started

    @property
    def report(self) -> "Report":
        """What was found. Inside the `with` block, it covers what has run so far."""
        from knowable.workflows.watch.reporting import report_on

        if self._report is not None:
            return self._report
        with paused():
            report = report_on(self._recorder.run, self._options, self._scratch)
        if self._is_over:
            self._report = report
            if self._scratch:
                self._scratch.remove()
        return report


def watch(
    script: Location | None = None,
    arguments: Sequence[str] = (),
    *,
    module: str | None = None,
    prove: bool = False,
    price: bool = False,
    study: Location | None = None,
    only: str | Iterable[str] = (),
    skip: str | Iterable[str] = (),
    model: str | None = None,
    dictionary: Dictionary | None = None,
    seed: int = 0,
    details: bool | None = None,
    **declared: Unpack[StudyKeys],
) -> Watch:
    """Watch training code: the block of a `with` statement, or a script, a notebook or a module.

    Args:
        script: A `.py` or `.ipynb` file to run now. Without it or `module`, use the result in `with`.
        arguments: What the script finds in `sys.argv`.
        module: A module to run, as `python -m` would.
        prove: Whether to run the file again, in a scratch copy, with its held-out rows changed.
        price: Whether to score the code's own model with the leaking steps redone inside the split.
        study: A study file, for the audit of the split that the code made.
        declared: Keys of that study, such as `entity`, `time` or `claim`. They, `only`, `skip`,
            `model`, `dictionary`, `seed` and `details` are as for `audit`.

    Example:
        >>> from sklearn.datasets import load_breast_cancer
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> with knowable.watch(only="training") as run:
        ...     X, y = load_breast_cancer(return_X_y=True)
        ...     accuracy = DecisionTreeClassifier().fit(X, y).score(X, y)
        >>> print(run.report["scored-on-training"].verdict)
        violation
    """
    if script is not None and module is not None:
        raise InputError("Give a script or a module, not both.")
    settings = {"prove": prove, "price": price, "seed": seed, "details": details}
    run = Watch(Options.of(study, only, skip, declared, model, dictionary, **settings))
    if script is not None or module is not None:
        run.execute(module or os.fspath(script or ""), arguments, is_module=module is not None)
    return run
