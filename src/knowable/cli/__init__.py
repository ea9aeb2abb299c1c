"""Arguments in, one workflow call, exit code out. Workflows are imported only when called."""

import atexit
import gc
import io
import signal
import sys

from knowable.cli.commands import app
from knowable.cli.terminal import interrupt

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # An ordinary exit, so that drafts and spilled files are removed.
    for stop in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(stop) is not signal.SIG_IGN:
            signal.signal(stop, interrupt)
    # Loading the libraries makes a great many objects that stay. Python need not look them over
    # after every 700, nor at the end. Users' own code is left with Python's own ways.
    runs_users_code = bool({"watch", "probe"} & set(sys.argv[1:2]))
    if not runs_users_code:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    try:
        app(prog_name="knowable")
    finally:
        # An interruption inside an `exec`, such as a dataclass's, makes Python end by that signal
        # although it was handled. Another `exec` clears the mark, and the exit code stands.
        exec("")
