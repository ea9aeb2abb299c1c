"""Tells a file's format by its name and its first bytes, and says what to do with one that is not read."""

import re
from dataclasses import dataclass
from pathlib import Path

from knowable.errors import InputError
from knowable.sources.files.unpacking import OPENERS, inner_suffix, is_packed, open_bytes
from knowable.study import Reading

# Enough for the deepest signature, which is that of an HDF5 file behind MATLAB's own header.
_HEAD = 1024
# Text holds none of these, unless it is UTF-16 or UTF-32, whose ASCII letters come with zeros.
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")
_WIDE_TEXT = re.compile(rb"\xff\xfe|\xfe\xff|\0\0\xfe\xff|\0{0,3}([\t-~]\0{1,3}){4}")


@dataclass(frozen=True)
class Format:
    name: str
    """As it stands in "it is ..."."""
    endings: str
    """Its suffixes, with spaces between them. The first is the usual one."""
    signature: bytes | None = None
    """A pattern for its first bytes."""
    instead: str | None = None
    """For a format that is not read: what to do."""
    is_text: bool = False

    @property
    def suffixes(self) -> tuple[str, ...]:
        return tuple(self.endings.split())

    def begins(self, head: bytes) -> bool:
        # A CSV's first column may well be called ORCID or PAR1.
        if self.signature is None or not (self.is_text or _CONTROL.search(head)):
            return False
        return bool(re.match(self.signature, head, re.DOTALL))


_SPACE = rb"(\xef\xbb\xbf)?\s*"
_SAVE = "Save the table as CSV or Parquet."
_UNPACK = "Unpack it, and name the table."
_AS_A_TABLE = "Copy its table into a spreadsheet, or export the data as CSV."

TEXT = Format("delimited text", ".csv .tsv .tab", is_text=True)
JSON = Format(
    "JSON",
    ".json .jsonl .ndjson .jsonlines .geojson",
    _SPACE + rb'(\[\s*)?\{\s*"([^"\\\n]|\\.)*"\s*:|' + _SPACE + rb"\[\s*\[",
    is_text=True,
)
PARQUET = Format("a Parquet file", ".parquet .pq .parq", b"PAR1")
ARROW = Format("an Arrow file", ".arrow .feather .ipc .arrows", rb"ARROW1|\xff\xff\xff\xff")
EXCEL = Format("a spreadsheet", ".xlsx .xlsm .xlsb .xls .ods")
SQLITE = Format("an SQLite database", ".sqlite .sqlite3 .db3", b"SQLite format 3\0")
DUCKDB = Format("a DuckDB database", ".duckdb .ddb", b".{8}DUCK")
STATA = Format("a Stata file", ".dta", rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\0")
SPSS = Format("an SPSS file", ".sav .zsav", rb"\$FL[23]")
SPSS_PORTABLE = Format("an SPSS portable file", ".por", b".{40}ASCII SPSS PORT FILE", is_text=True)
SAS = Format("a SAS data set", ".sas7bdat", rb"\0{12}\xc2\xea\x81\x60")
SAS_TRANSPORT = Format(
    "a SAS transport file", ".xpt .xport", rb"HEADER RECORD\*{7}LIB", is_text=True
)
STATISTICAL = (STATA, SPSS, SPSS_PORTABLE, SAS, SAS_TRANSPORT)
_READ = (TEXT, JSON, PARQUET, ARROW, EXCEL, SQLITE, DUCKDB, *STATISTICAL)

_PICKLE = Format(
    "a Python pickle",
    ".pkl .pickle .joblib",
    rb"\x80[\x02-\x05]",
    "Loading one can run any code. If you trust it, load it yourself, and pass the frame to "
    "knowable.audit or save it with to_parquet.",
)
_NOT_READ = (
    _PICKLE,
    Format(
        "an R data file",
        ".rds .rdata .rda .fst .qs",
        rb"RD[ABX][23]\n|X\n\0\0\0[\x02\x03]",
        'In R, save the table with arrow::write_parquet(x, "x.parquet") or write.csv.',
    ),
    Format(
        "a NumPy file",
        ".npy .npz",
        rb"\x93NUMPY|PK\x03\x04.{26}[^\0]{1,200}\.npy",
        "Load it with numpy.load, and pass the arrays: knowable.audit(X, y=y, groups=groups).",
    ),
    Format(
        "a MATLAB file",
        ".mat",
        rb"MATLAB \d\.\d MAT-file",
        "Save the table with MATLAB's writetable, or load it with scipy.io.loadmat and pass the "
        "arrays: knowable.audit(X, y=y).",
    ),
    Format(
        "an AnnData file",
        ".h5ad",
        instead="Load it with anndata.read_h5ad, and pass adata.to_df().join(adata.obs) to knowable.audit.",
    ),
    Format(
        "an HDF5 or NetCDF file",
        ".h5 .hdf5 .hdf .he5 .loom .nc",
        rb"\x89HDF\r\n|CDF[\x01\x02\x05]",
        "Load it with pandas.read_hdf, h5py or xarray, and pass the frame to knowable.audit or save "
        "it as Parquet.",
    ),
    Format(
        "a PyTorch or TensorFlow file", ".pt .pth .safetensors .tfrecord .tfrecords", None, _SAVE
    ),
    Format("an ORC file", ".orc", b"ORC", "Load it with pandas.read_orc, and save it as Parquet."),
    Format(
        "an Avro file",
        ".avro",
        b"Obj\x01",
        "Load it with polars.read_avro, and save it as Parquet.",
    ),
    Format("a Feather file of version 1", "", b"FEA1", "Save it again with a newer library."),
    Format(
        "a Weka ARFF file",
        ".arff",
        _SPACE + rb"(%[^\n]*\n\s*)*(?i:@relation)\s",
        "Load it with scipy.io.arff.loadarff, and save it as CSV.",
        is_text=True,
    ),
    Format(
        "a sparse matrix",
        ".mtx .svm .libsvm .svmlight",
        None,
        "Load it, and pass the arrays: knowable.audit(X, y=y).",
    ),
    Format(
        "a SAS catalog of formats",
        ".sas7bcat",
        rb"\0{12}\xc2\xea\x81\x63",
        "Name the .sas7bdat file.",
    ),
    Format(
        "a SAS CPORT file",
        ".cpt",
        rb"\*\*COMPRESSED\*\*",
        "Only SAS opens it: import it with PROC CIMPORT, and name the .sas7bdat file.",
        is_text=True,
    ),
    Format("an Access database", ".mdb .accdb", rb"\0\x01\0\0Standard (Jet|ACE) DB", _SAVE),
    Format("a dBase file or a shapefile", ".dbf .shp", None, _SAVE),
    Format("a Numbers document", ".numbers", None, "Export it as CSV or for Excel."),
    Format("a PDF", ".pdf", b"%PDF-", _AS_A_TABLE, is_text=True),
    Format("a Word document", ".docx .doc .odt .rtf", rb"\{\\rtf", _AS_A_TABLE, is_text=True),
    Format("a presentation", ".pptx .ppt .odp", None, _AS_A_TABLE),
    Format(
        "a web page",
        ".html .htm",
        _SPACE + rb"(<!--.*?-->\s*)?(?i:<!doctype html|<(html|table|head|meta)[\s>])",
        "If a download failed, fetch it again. If the page holds the table, open it in a "
        "spreadsheet program and save it as CSV.",
        is_text=True,
    ),
    Format(
        "an XML file",
        ".xml",
        _SPACE + rb"<\?xml\s",
        "Load it with pandas.read_xml or a spreadsheet program, and save it as CSV.",
        is_text=True,
    ),
    Format(
        "an image",
        ".png .jpg .jpeg .gif .bmp .webp .tif .tiff .dcm .nii",
        rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|.{128}DICM|.{344}n\+1\0",
        "To audit images, name the folder that holds them all.",
    ),
    Format(
        "a recording",
        ".wav .mp3 .flac .mp4 .avi .edf",
        None,
        "List the recordings in a table, one in each row.",
    ),
    Format(
        "a script or a notebook", ".py .ipynb", None, "To examine its training, use knowable watch."
    ),
    Format(
        "an SQL script",
        ".sql",
        None,
        "Run it in its database, and name that or an export of the table.",
    ),
    Format("an archive", ".tar .tgz .7z .rar", rb".{257}ustar|7z\xbc\xaf|Rar!\x1a", _UNPACK),
    Format("a file compressed in another way", ".lz4 .br .z", rb"\x04\x22\x4d\x18", _UNPACK),
    Format(
        "a Git LFS pointer",
        "",
        b"version https://git-lfs",
        "Fetch the file that it stands for with git lfs pull.",
        is_text=True,
    ),
)

_ZIP = Format("a zip archive", ".zip", rb"PK\x03\x04")
_PACKINGS = (
    Format("compressed with gzip", ".gz", rb"\x1f\x8b"),
    Format("compressed with bzip2", ".bz2", b"BZh[1-9]1AY&SY", is_text=True),
    Format("compressed with xz", ".xz", rb"\xfd7zXZ"),
    Format("compressed with Zstandard", ".zst .zstd", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
    _ZIP,
)
# A workbook is a zip archive, or in the old days a compound file, as other Office documents are.
_WORKBOOKS = (
    Format(
        "a workbook or another Office document",
        ".xlsx",
        rb"PK\x03\x04.{26}(\[Content_Types\]|_rels/|docProps/|xl/|mimetype)",
    ),
    Format("an old or a password-protected Office document", ".xls", rb"\xd0\xcf\x11\xe0"),
)
_BY_SUFFIX = {suffix: one for one in (*_READ, *_NOT_READ) for suffix in one.suffixes}
_BY_SIGNATURE = (*_READ, *_NOT_READ, *_WORKBOOKS, *_PACKINGS)
# These say nothing of the content, but are usual for tables.
_VAGUE = (".txt", ".db")


def is_table_file(path: Path) -> bool:
    """Whether its name is that of a table."""
    suffix = path.suffix.lower()
    return suffix in (*_VAGUE, *OPENERS) or _BY_SUFFIX.get(suffix) in _READ


def named_format(path: Path) -> Format | None:
    """The format that a name stands for, under any compression."""
    return _BY_SUFFIX.get((path.with_suffix("") if is_packed(path) else path).suffix.lower())


def recognise(file: Path, reading: Reading) -> Format:
    """A format that is read. Under a suffix that names none, the content decides."""
    if (named := named_format(file)) and named.instead:
        raise not_read(file, named)
    with file.open("rb") as stream:
        head = stream.read(_HEAD)
    if not head:
        raise InputError(f"{file} is empty.")
    if is_packed(file):
        if not any(one.begins(head) for one in _PACKINGS if file.suffix.lower() in one.suffixes):
            raise _misnamed(file, head, is_inside=False)
        if (named := _BY_SUFFIX.get(inner_suffix(file))) and named.instead:
            raise not_read(file, named)
        with open_bytes(file) as stream:
            head = stream.read(_HEAD)
    found = _by_signature(head)
    # Its first cell may hold JSON or HTML.
    if reading.delimiter and named in (None, TEXT) and found and found.is_text:
        return TEXT
    if named is EXCEL and found in (*_WORKBOOKS, _ZIP):
        return EXCEL
    if found in _READ and named in (None, found):
        return found
    # Hive separates fields with a control character.
    is_text = reading.delimiter or reading.encoding or _looks_like_text(head)
    if not found and is_text and named in (None, TEXT, JSON, SPSS_PORTABLE):
        return named or TEXT
    # The oldest releases of a binary format may begin otherwise, and its own library knows them.
    if not found and named and not named.is_text and not _looks_like_text(head):
        return named
    raise _misnamed(file, head, is_inside=is_packed(file))


def _by_signature(head: bytes) -> Format | None:
    return next((one for one in _BY_SIGNATURE if one.begins(head)), None)


def _looks_like_text(head: bytes) -> bool:
    """A stray control character among the rows does not make a file binary."""
    return bool(_WIDE_TEXT.match(head)) or len(_CONTROL.findall(head)) <= len(head) // 50


def not_read(file: Path, found: Format) -> InputError:
    return InputError(
        f"Cannot read {file}: it is {found.name}, which is not read as a table. {found.instead}"
    )


def _misnamed(file: Path, head: bytes, *, is_inside: bool) -> InputError:
    """`head` is the start of the file, or else `is_inside` it, once that is unpacked."""
    found = _by_signature(head)
    if found and found.instead:
        return not_read(file, found)
    if not found and not _looks_like_text(head):
        return InputError(
            f"Cannot read {file}: it is binary data, in no format that is known here. {_SAVE}"
        )
    if found in _PACKINGS and not is_packed(file):
        name = file.name + found.suffixes[0]
    else:
        name = file.name.partition(".")[0] + (found or TEXT).suffixes[0]
    what = found.name if found else "plain text"
    if is_inside:
        return InputError(
            f"Cannot read {file}: what it holds is {what}, which its name does not say. {_UNPACK}"
        )
    return InputError(
        f"Cannot read {file}: it is {what}, which its name does not say. Rename it to {name}."
    )
