"""Where rows come from: files that pandas, Polars and numpy read, and scikit-learn's data sets."""

import os
import time
from pathlib import Path
from typing import Any

import numpy as np

from knowable.execution.watch.hooks.calls import Call
from knowable.execution.watch.hooks.patches import Patches
from knowable.execution.watch.lineage.tables import Source
from knowable.execution.watch.lineage.user_data import frozen_copy, is_table, length_of

# A scan is read whole to learn its rows. A larger file is likely scanned because it would not fit.
_LARGEST_SCAN = 500_000_000


def install(patches: Patches) -> None:
    started = time.time()

    def load(call: Call) -> None:
        _load(call, started)

    def frames(module: Any, patches: Patches) -> None:
        readers = [name for name in dir(module) if name.startswith(("read_", "scan_"))]
        patches.functions(module, readers, load)

    def data_sets(module: Any, patches: Patches) -> None:
        names = [name for name in dir(module) if name.startswith(("load_", "make_", "fetch_"))]
        patches.functions(module, names, _data_set)

    patches.on_import("pandas", frames)
    patches.on_import("polars", frames)
    patches.on_import("sklearn.datasets", data_sets)
    patches.functions(np, ["load", "loadtxt", "genfromtxt"], load)


def _load(call: Call, started: float) -> None:
    given = call.argument(0, "filepath_or_buffer", "path", "io", "source", "file", "fname")
    file = None
    # `os.path.isfile` takes a query or an address that is too long for a file's name.
    if isinstance(given, str | os.PathLike) and os.path.isfile(given):  # noqa: PTH113
        file = Path(given).resolve()
    data = call.run()
    is_scan = call.name.startswith("scan_")
    if is_scan and file and file.stat().st_size <= _LARGEST_SCAN:
        data = data.collect()
    if not is_table(data) or not length_of(data) or isinstance(data, np.memmap):
        return
    recorder = call.recorder
    is_own_output = file and started <= file.stat().st_mtime <= time.time()
    if is_own_output and recorder.run.sources:
        # The script wrote this file itself, so its rows have a past.
        recorder.tracer.trace(data, call.stack)
        return
    source = _register(call, data, file.name if file else call.name, file)
    if file and call.name in ("loadtxt", "genfromtxt"):
        source.names = _skipped_header(call, file, source.table.cells.width)
    changed = source.table.data
    if recorder.tape and recorder.tape.changes(len(recorder.run.sources) - 1):
        call.result = changed.lazy() if is_scan else frozen_copy(changed)


def _skipped_header(call: Call, file: Path, width: int) -> tuple[str, ...]:
    """The columns' names, where numpy was told to pass over the one line that has them."""
    options = call.kwargs
    skips_one_line = options.get("skiprows", options.get("skip_header")) == 1
    if not skips_one_line or options.get("unpack") or options.get("usecols") is not None:
        return ()
    delimiter = options.get("delimiter")
    with file.open(encoding="utf-8-sig", errors="replace") as text:
        cells = text.readline().split(delimiter if isinstance(delimiter, str) else None)
    names = tuple(cell.strip().strip('"') for cell in cells)
    are_words = all(name[:1].isalpha() and name.isprintable() for name in names)
    return names if are_words and len(names) == len(set(names)) == width else ()


def _register(call: Call, data: Any, name: str, file: Path | None, labels: Any = None) -> Source:
    recorder = call.recorder
    sources = recorder.run.sources
    if recorder.tape:
        data, labels = recorder.tape.loaded(len(sources), data, labels)
    # A file that is read again has the same rows, whatever columns are taken this time.
    again = [
        s.table for s in sources if file and s.file == file and len(s.table) == length_of(data)
    ]
    if call.name == "read_excel":
        again = []
    table = recorder.tracer.load(data, call.stack, again[0] if again else None)
    sources.append(Source(table, name, file, labels))
    return sources[-1]


def _data_set(call: Call) -> None:
    result = call.run()
    if isinstance(result, tuple):
        data, labels = result[:2]
    elif isinstance(result, dict):
        data, labels = result.get("data"), result.get("target")
    else:
        return
    if not (is_table(data) and is_table(labels) and length_of(labels) == length_of(data)):
        return
    source = _register(call, data, call.name, None, labels.copy())
    if (
        isinstance(result, dict)
        and len(result.get("feature_names", ())) == source.table.cells.width
    ):
        source.names = tuple(map(str, result["feature_names"]))
    tape = call.recorder.tape
    if not (tape and tape.changes(len(call.recorder.run.sources) - 1)):
        return
    data, labels = source.table.data.copy(), source.labels.copy()
    if isinstance(result, tuple):
        call.result = (data, labels, *result[2:])
        return
    result["data"], result["target"] = data, labels
    if result.get("frame") is not None:
        result["frame"] = data.join(labels)
