"""Arguments in, one workflow call, exit code out. Workflows are imported only when called."""

import io
import signal
import sys

from knowable.cli.commands import app


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # An ordinary exit, so that drafts and spilled files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app(prog_name="knowable")
