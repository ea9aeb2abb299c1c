"""The CPU time that each reader takes on a large file, beside that of the usual library.

python benchmarks/readers.py [ROWS]
"""

import sqlite3
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat

from knowable.engines.connections import Connections
from knowable.sources.files import open_table
from knowable.study import Reading


def table(count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({f"x{place}": rng.normal(size=count).round(3) for place in range(6)})
    rows["person"] = [f"P{number}" for number in rng.integers(0, count // 5, count)]
    rows["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, count), "D")
    rows["town"] = rng.choice(["Leeds", "Lyon", "Graz"], count)
    rows["y"] = rng.integers(0, 2, count)
    return rows


def to_sqlite(rows: pd.DataFrame, file: Path) -> None:
    with closing(sqlite3.connect(file)) as database:
        rows.to_sql("rows", database, index=False)


def from_sqlite(file: Path) -> pd.DataFrame:
    with closing(sqlite3.connect(file)) as database:
        return pd.read_sql("SELECT * FROM rows", database)


def to_zstandard(rows: pd.DataFrame, file: Path) -> None:
    with pa.output_stream(str(file), compression="zstd") as stream:
        stream.write(rows.to_csv(index=False).encode())


FORMATS = {
    "csv": (lambda rows, file: rows.to_csv(file, index=False), pd.read_csv),
    "csv.zst": (to_zstandard, lambda file: pd.read_csv(pa.input_stream(str(file)))),
    "json": (
        lambda rows, file: rows.to_json(file, orient="records", date_format="iso"),
        pd.read_json,
    ),
    "jsonl": (
        lambda rows, file: rows.to_json(file, orient="records", date_format="iso", lines=True),
        lambda file: pd.read_json(file, lines=True),
    ),
    "sqlite": (to_sqlite, from_sqlite),
    "dta": (lambda rows, file: rows.to_stata(file, write_index=False), pyreadstat.read_dta),
    "sav": (pyreadstat.write_sav, pyreadstat.read_sav),
    "xpt": (pyreadstat.write_xport, pyreadstat.read_xport),
}


def read(file: Path) -> int:
    return open_table(Connections(), file, Reading(source=None), "examples", ["y"]).count


def seconds(reader: Callable[[Path], object], file: Path) -> float:
    start = time.process_time()
    reader(file)
    return time.process_time() - start


def main(count: int) -> None:
    rows = table(count)
    print("| Format | knowable | pandas or pyreadstat |\n|---|---|---|")
    with TemporaryDirectory() as folder:
        for suffix, (write, usual) in FORMATS.items():
            file = Path(folder, f"rows.{suffix}")
            # A first small read leaves the imports out of the time.
            write(rows[:100], file)
            read(file)
            usual(file)
            file.unlink()
            write(rows, file)
            print(f"| `.{suffix}` | {seconds(read, file):.1f} s | {seconds(usual, file):.1f} s |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500_000)
