"""Writes invented data with the usual leaks: a clinical study, a script, a table and scans."""

import csv
import io
from pathlib import Path

from knowable.errors import InputError
from knowable.output import replacing
from knowable.reports import Report
from knowable.study import Location
from knowable.workflows.audit import audit

from .loans import loans
from .stays import Rows, files_of_stays


def demo(folder: Location = "knowable-demo", *, scans: bool = False) -> Report:
    """Write `leaky.toml` and `repaired.toml` with their data to `folder`, and audit the first.

    It also writes `train.py`, a leaky script for `watch`, and `loans.csv`, a leaky table. With `scans`
    it writes the folder of images `scans` too, and audits that instead.

    Example:
        >>> print(knowable.demo().verdict)
        violation
    """
    tables_and_texts = files_of_stays() | {"loans.csv": list(loans())}
    files = {name: _as_bytes(content) for name, content in tables_and_texts.items()}
    if scans:
        from .scans import files_of_scans

        files |= files_of_scans()
    paths = {Path(folder) / name: content for name, content in files.items()}
    for path, content in paths.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} exists and differs from the demo's. Name another folder.")
    for path, content in paths.items():
        with replacing(path) as draft:
            draft.write_bytes(content)
    return audit(Path(folder) / ("scans" if scans else "leaky.toml"))


def _as_bytes(content: str | Rows) -> bytes:
    if isinstance(content, str):
        return content.encode()
    text = io.StringIO()
    writer = csv.DictWriter(text, list(content[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(content)
    return text.getvalue().encode()
