"""Arguments in, one workflow call, exit code out. Workflows are imported only when called."""

import io
import signal
import sys

from knowable.cli.commands import app
from knowable.cli.terminal import interrupt


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # An ordinary exit, so that drafts and spilled files are removed.
    for stop in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(stop) is not signal.SIG_IGN:
            signal.signal(stop, interrupt)
    try:
        app(prog_name="knowable")
    finally:
        # An interruption inside an `exec`, such as a dataclass's, makes Python end by that signal
        # although it was handled. Another `exec` clears the mark, and the exit code stands.
        exec("")
