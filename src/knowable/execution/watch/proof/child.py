"""One further run of the user's code. `scratch.py` starts it, and names its folder."""

import pickle
import sys
import traceback
from pathlib import Path

from knowable.errors import ScriptError
from knowable.execution.watch.hooks import calls, observing
from knowable.execution.watch.proof.confinement import Confinement, RefusedError
from knowable.execution.watch.proof.outcomes import outcomes
from knowable.execution.watch.recorder import Recorder
from knowable.execution.watch.watched import Watched


def main(folder: Path) -> None:
    program, tape, wanted, made = pickle.loads((folder / "task").read_bytes())
    recorder = Recorder(tape=tape)
    # Sorting the modules looks at many paths, which is far quicker before they are led elsewhere.
    recorder.run.code.own_modules()
    confinement = Confinement(folder, made, recorder.run.code)
    failure = None
    try:
        with observing(recorder):
            program.run(recorder.run.code, confinement.copy_of(program.folder))
    except ScriptError as error:
        traceback.print_exception(error)
        cause = error.__cause__
        # Another error's own words may quote a row.
        failure = str(cause) if isinstance(cause, RefusedError) else type(cause).__name__
    found = outcomes(Watched(recorder.run), wanted)
    # A plot or a save that fails after the last score takes nothing from the proof.
    result: object = failure if failure and len(found) < len(wanted) else found
    if calls.failures:
        # The changed rows may never have reached the code.
        result = "knowable could not follow it"
    (folder / "result").write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
