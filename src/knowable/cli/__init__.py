"""Arguments in, one workflow call, exit code out. Workflows are imported only when called."""

import io
import sys

from knowable.cli.commands import app


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    app(prog_name="knowable")
