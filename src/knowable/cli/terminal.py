"""Results go to stdout; progress and errors go to stderr."""

import ctypes
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import typer

from knowable.errors import CheckError, InputError, ScriptError
from knowable.progress import listening

# Seconds. Shorter work is over before anyone wonders, and needs no progress line.
_PATIENCE = 2.0
_INTERRUPTED = threading.Event()
_COLOURS = {"violation": "red", "unchecked": "magenta", "suspect": "yellow", "clear": "green"}


def interrupt(*_: object) -> None:
    """A signal handler. It leaves a mark, since a library may turn its exception into another."""
    _INTERRUPTED.set()
    raise KeyboardInterrupt


def width() -> int:
    return max(40, min(shutil.get_terminal_size((100, 24)).columns, 100))


def paint(text: str, verdict: str) -> str:
    if os.environ.get("NO_COLOR") or not sys.stdout.isatty():
        return text
    return typer.style(text, fg=_COLOURS.get(verdict), bold=True)


@contextmanager
def working() -> Iterator[None]:
    """Show progress once the work grows long, and turn any failure into one message and exit 2."""
    with failing_plainly(), _Progress() as progress, listening(progress.announce):
        yield


@contextmanager
def output_to_stderr() -> Iterator[None]:
    """All that is printed, by compiled code and other processes too."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        if sys.platform != "win32":
            ctypes.CDLL(None).fflush(None)
        os.dup2(saved, 1)
        os.close(saved)


@contextmanager
def failing_plainly() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if _INTERRUPTED.is_set():
            raise KeyboardInterrupt from None
        if isinstance(error, ScriptError):
            typer.echo(error.traceback, err=True, nl=False)
        elif os.environ.get("KNOWABLE_DEBUG"):
            raise
        from knowable.reports.page import printable

        for line in _plainly(error).splitlines():
            typer.echo(f"knowable: {printable(line)}", err=True)
        raise typer.Exit(2) from None


def _plainly(error: Exception) -> str:
    if isinstance(error, InputError | ScriptError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return (
            ": ".join(filter(None, [error.filename and str(error.filename), error.strerror])) + "."
        )
    cause = error if isinstance(error, CheckError) else f"{type(error).__name__}: {error}"
    return f"{cause} (Set KNOWABLE_DEBUG=1 to see where.)"


class _Progress:
    def __init__(self) -> None:
        self._step = "Starting"
        self._started = time.monotonic()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._show, daemon=True)

    def __enter__(self) -> "_Progress":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def announce(self, step: str) -> None:
        self._step = "".join(filter(str.isprintable, step))

    def _line(self) -> str:
        return f"{self._step} ({time.monotonic() - self._started:.0f} s)"

    def _show(self) -> None:
        if self._done.wait(_PATIENCE):
            return
        if not sys.stderr.isatty():
            self._log()
            return
        from rich.console import Console
        from rich.status import Status
        from rich.text import Text

        with Status(Text(self._line()), console=Console(stderr=True)) as status:
            while not self._done.wait(0.2):
                status.update(Text(self._line()))

    def _log(self) -> None:
        """A log cannot be redrawn, so it gets one line for each step that takes a while."""
        logged = None
        while logged is None or not self._done.wait(_PATIENCE):
            if self._step != logged:
                logged = self._step
                typer.echo(self._line(), err=True)
