"""Stata, SPSS and SAS files, through pyreadstat."""

import codecs
import mmap
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from knowable.cells import as_column
from knowable.engines import Kind
from knowable.errors import InputError
from knowable.findings import Name, Text
from knowable.sources.files.edits import Edit
from knowable.sources.files.formats import SAS, SAS_TRANSPORT, SPSS, SPSS_PORTABLE, STATA, Format
from knowable.sources.files.statistical_dates import as_times
from knowable.sources.files.unpacking import unpacked
from knowable.sources.files.value_labels import in_words
from knowable.study import Reading
from knowable.study.model import ExamplesSpec
from knowable.tables.identifiers import EXACT_BELOW
from knowable.tables.positive import reads_backwards
from knowable.tables.table import Table, ValueLabels, fold_name

_READERS = {
    STATA: "read_dta",
    SPSS: "read_sav",
    SPSS_PORTABLE: "read_por",
    SAS: "read_sas7bdat",
    SAS_TRANSPORT: "read_xport",
}
_NAME_THE_ENCODING = 'Name its encoding, such as encoding = "cp1252" (--encoding).'
# Stata's largest integer. Its greater ones stand for missing values, and the writer wraps round.
_LARGEST_LONG = 2_147_483_620
# A SAS transport file is made of 80-byte records, and this one opens each of its data sets.
_RECORD, _MEMBER = 80, b"HEADER RECORD*******MEMB"
# This one comes just before the rows.
_ROWS = b"HEADER RECORD*******OBS"
_CUT_SHORT = "is cut short or damaged. Fetch it again."


def read_statistical(
    file: Path, scratch: Path, package: Format, reading: Reading, wanted: Collection[str]
) -> tuple[pa.Table, tuple[Text, ...], ValueLabels, ValueLabels]:
    """The rows, notes, the labels of the columns that were left as codes, and those of the others."""
    stored, about = _load(file, scratch, package, reading.encoding)
    columns, labels, worded = {}, {}, {}
    for name in list(stored):
        display = about.original_variable_types.get(name) or ""
        cells = _typed(stored.pop(name), about.readstat_variable_types[name], display, package)
        own = _usable_labels(about.variable_value_labels.get(name, {}), cells)
        if own and _needs_words(name, cells, own, reading, wanted):
            cells = in_words(cells, own)
            worded[name] = own
        elif own:
            labels[name] = own
        columns[name] = cells
    notes = []
    if worded:
        says = "In {file}, {names} {names:was|were} read by the value labels."
        notes.append(Text(says, file=Name(file.name), names=tuple(map(Name, worded))))
    return pa.table(columns), tuple(notes), labels, worded


def _load(
    file: Path, scratch: Path, package: Format, encoding: str | None, **options: Any
) -> tuple[dict[str, list[Any]], Any]:
    try:
        import pyreadstat
    except ImportError:
        install = 'pip install ".[readstat]"'
        raise InputError(
            f"{file} is {package.name}, which needs the readstat extra: {install}."
        ) from None
    # A portable file brings its own table of characters.
    if encoding and package is not SPSS_PORTABLE:
        options["encoding"] = _for_iconv(encoding)
    read, plain = getattr(pyreadstat, _READERS[package]), unpacked(file, scratch)
    if package is SAS_TRANSPORT and (fault := _transport_fault(plain)):
        raise InputError(f"Cannot read {file}: it {fault}")
    try:
        # Its own conversion knows few date formats, and drops fractions of a second.
        stored, about = read(
            str(plain),
            output_format="dict",
            disable_datetime_conversion=True,
            **options,
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        reason = (
            "some of its text cannot be decoded"
            if isinstance(error, UnicodeError)
            else str(error).rstrip(".")
        )
        is_of_text = (
            isinstance(error, UnicodeError) or "encoding" in reason or "character set" in reason
        )
        hint = _NAME_THE_ENCODING if is_of_text else "It may be damaged or cut short."
        raise InputError(f"Cannot read {file} as {package.name}: {reason}. {hint}") from None
    if package is SAS_TRANSPORT and _ends_within_a_row(plain, about.variable_storage_width):
        raise InputError(f"Cannot read {file}: it {_CUT_SHORT}")
    # The library moves the last letter of each such text into the next cell.
    if (options.get("encoding") or about.file_encoding or "").endswith("1258"):
        raise InputError(
            f"{file} is in Windows-1258, which cannot be read. Save it again in UTF-8."
        )
    return stored, about


def _transport_fault(file: Path) -> str | None:
    """Such a file does not say how many rows it has, so all that follows its header is read as rows."""
    if file.stat().st_size % _RECORD:
        return _CUT_SHORT
    with (
        file.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        if content.find(_MEMBER) != content.rfind(_MEMBER):
            return "holds several data sets. Export each to a file of its own."
    return None


def _ends_within_a_row(file: Path, widths: Mapping[str, int]) -> bool:
    """After the last row of a transport file come only the blanks that fill its record."""
    with (
        file.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        left_over = (len(content) - content.find(_ROWS) - _RECORD) % max(1, sum(widths.values()))
        return left_over >= _RECORD or bool(content[len(content) - left_over :].strip(b" "))


def _for_iconv(encoding: str) -> str:
    """Python also knows spellings such as latin_1, which iconv does not."""
    name = codecs.lookup(encoding).name.replace("iso8859", "iso-8859")
    return name.replace("euc_", "euc-").replace("mac-roman", "macintosh")


def _typed(values: list[Any], storage: str, display: str, package: Format) -> pa.Array:
    if storage == "string":
        return as_column([value or None for value in values]).cast(pa.string())
    numbers = np.array(values, dtype=float)
    if (times := as_times(numbers, display, package)) is not None:
        return times
    # SPSS and SAS have no integers, and Stata's default is a float of seven digits.
    kind = Kind.FLOAT32 if storage == "float" else Kind.FLOAT64
    cells = pa.array(numbers, from_pandas=True)
    present = numbers[~np.isnan(numbers)]
    if (abs(present) < EXACT_BELOW[kind]).all() and (present == np.floor(present)).all():
        return cells.cast(pa.int64())
    return cells.cast(pa.float32()) if kind is Kind.FLOAT32 else cells


def _usable_labels(labels: Mapping[Any, str], cells: pa.Array) -> dict[float, str]:
    """Those of numbers. Two codes that share a label, as two patients may, must stay apart."""
    if not (pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)):
        return {}
    usable = {
        float(code): label for code, label in labels.items() if not isinstance(code, str) and label
    }
    return usable if len(set(usable.values())) == len(usable) else {}


def _needs_words(
    name: str,
    cells: pa.Array,
    labels: Mapping[float, str],
    reading: Reading,
    wanted: Collection[str],
) -> bool:
    """A feature keeps its codes, which have an order and can be summed.

    A unit or a side is known by its label: Stata's `encode` numbers the same names anew in each file.
    """
    if not isinstance(reading, ExamplesSpec):
        return _is_among(name, wanted) and not _is_among(name, reading.time_columns)
    if not _is_among(name, reading.labels):
        return _is_among(name, reading.role_columns) and not _is_among(name, reading.time_columns)
    if reading.positive is not None:
        return str(reading.positive).strip().casefold() in map(str.casefold, labels.values())
    # In 1 = yes and 2 = no, the greater code is not the positive class.
    codes = set(cells.drop_null().unique().to_pylist())
    if reading.task == "regression":
        return False
    if codes <= {0, 1}:
        return reads_backwards(labels.get(0, ""), labels.get(1, ""))
    return len(codes) == 2 and codes <= labels.keys()


def _is_among(name: str, names: Collection[str]) -> bool:
    return fold_name(name) in map(fold_name, names)


def write_statistical(table: Table, edit: Edit, path: Path, scratch: Path, package: Format) -> None:
    """A Stata or SPSS file with the original's codes, labels, formats and kinds of missing value."""
    import pandas as pd
    import pyreadstat

    (file,) = table.files
    stored, about = _load(file, scratch, package, table.reading.encoding, user_missing=True)
    columns = edit.applied_to(stored)
    unchanged = columns.keys() - edit.added.keys()
    # Where a column's cells were only blanked or computed anew, its codes mean what they did.
    still_coded = unchanged | {
        name
        for name in edit.added.keys() & table.value_labels.keys()
        if not pa.types.is_string(edit.added[name].type)
    }

    def of(names: Collection[str], by_column: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in by_column.items() if name in names and value}

    options: dict[str, Any] = {
        "file_label": about.file_label or "",
        "column_labels": of(columns, about.column_names_to_labels),
        "variable_value_labels": of(still_coded, about.variable_value_labels),
        "variable_format": of(unchanged, about.original_variable_types),
    }
    series = {}
    for name, values in columns.items():
        # The writer would make text of a column of objects that holds nothing.
        is_empty = values.count(None) == len(values)
        series[name] = pd.Series(_of_one_type(values), dtype=float if is_empty else object)
        if name in unchanged and about.readstat_variable_types[name] == "string":
            # The writer measures text itself, in UTF-8.
            options["variable_format"].pop(name, None)
    try:
        if package is STATA:
            missing = of(unchanged, about.missing_user_values)
            pyreadstat.write_dta(pd.DataFrame(series), path, missing_user_values=missing, **options)
        else:
            pyreadstat.write_sav(
                pd.DataFrame(series),
                path,
                compress=path.suffix.lower() == ".zsav",
                note=about.notes or None,
                missing_ranges=of(unchanged, about.missing_ranges),
                variable_measure=of(unchanged, about.variable_measure),
                **options,
            )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"Cannot write {path.name} as {package.name}: {error}") from None


def _of_one_type(values: list[Any]) -> list[Any]:
    """The writer makes text of a column with numbers of two types, and has no large integers."""
    integers = [value for value in values if type(value) is int]
    if integers and (max(map(abs, integers)) > _LARGEST_LONG or float in set(map(type, values))):
        return [float(value) if type(value) is int else value for value in values]
    return values
