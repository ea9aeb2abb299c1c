"""The whole evidence as CSV files that are safe to open in a spreadsheet."""

import re
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from knowable.findings import Audit
from knowable.output import replacing

# A spreadsheet runs a cell that starts like this, unless it is just a number.
_FORMULA = r"^[\s]*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+-]?[0-9.,]+([eE][+-]?[0-9]+)?$"


def write_evidence(audit: Audit, folder: Path) -> list[Path]:
    written = []
    taken: Counter[str] = Counter()
    for finding in audit.findings:
        if not finding.needs_attention:
            continue
        for kind, fetch in finding.tables.items():
            if not (table := fetch()).num_rows:
                continue
            name = re.sub(
                r"[^\w-]+", "_", "-".join(filter(None, [finding.check, finding.source, kind]))
            )
            taken[name.lower()] += 1
            suffix = f"-{taken[name.lower()]}" if taken[name.lower()] > 1 else ""
            written.append(folder / f"{name}{suffix}.csv")
            with replacing(written[-1], audit.is_input) as draft:
                csv.write_csv(_inert(table), draft)
    return written


def _inert(table: pa.Table) -> pa.Table:
    names = _quoted(pa.array(table.column_names, pa.string())).to_pylist()
    return pa.table([_writable(column) for column in table.columns], names)


def _writable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        values = [None if value is None else str(value) for value in column.to_pylist()]
        column = pa.chunked_array([values], pa.string())
    textual = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    return _quoted(column.cast(pa.string())) if textual else column


def _quoted(text: pa.ChunkedArray) -> pa.ChunkedArray:
    runs = pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER)
    )
    return pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)
