"""Starts the runs of a proof from a process that has already imported the libraries.

A new process spends most of its time on importing pandas and scikit-learn. A fork of this one
does the same work under the same guards, without that wait.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import traceback
from importlib import import_module
from pathlib import Path

# Polars is not among them, since its threads do not survive a fork.
LIBRARIES = ["pandas", "sklearn.ensemble", "sklearn.feature_selection", "sklearn.impute"]


class WarmRuns:
    """`run` stands in for `scratch.run_child`."""

    def __init__(self, folder):
        self.folder, self.server = folder, None

    def run(self, folder, environment, seconds):
        if not self.server:
            self.server = subprocess.Popen(
                [sys.executable, "-P", __file__],
                cwd=self.folder,
                env=environment | {"TMPDIR": str(self.folder)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        task = json.dumps([str(folder), str(Path.cwd()), environment, int(seconds)])
        print(task, file=self.server.stdin, flush=True)
        return int(self.server.stdout.readline())

    def close(self):
        if self.server:
            self.server.communicate()


def serve():
    from knowable.execution.watch.proof import child

    for library in LIBRARIES:
        import_module(library)
    for task in sys.stdin:
        folder, started_in, environment, seconds = json.loads(task)
        if process := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(process, 0)[1]), flush=True)
            continue
        try:
            signal.alarm(seconds)
            # The script's prints must not be taken for an answer.
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
            os.chdir(started_in)
            os.environ.clear()
            os.environ.update(environment)
            tempfile.tempdir = None
            child.main(Path(folder))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)


if __name__ == "__main__":
    serve()
