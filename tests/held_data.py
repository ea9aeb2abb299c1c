"""One small study, and the ways in which people hold its table."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat

import knowable
from knowable.engines.connections import Connections
from knowable.sources.files import open_table
from knowable.study import as_study

STUDY = {"entity": "person", "time": "day", "target": "y", "split": "side", "claim": "new-entities"}
CHECKS = ["entity-overlap", "target-copy", "late-date", "missing-key"]


def visits(count=120):
    """People are on both sides, `billed` is the target, and `left` comes after the day."""
    rng = np.random.default_rng(0)
    day = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 300, count), "D")
    rows = pd.DataFrame({"person": [f"{n:03}" for n in rng.integers(0, 60, count)], "day": day})
    # Without its zeros, the first would be the second.
    rows.loc[[0, 1], "person"] = ["0070", "70"]
    rows["town"] = rng.choice(["Köln", "Genève", "Leeds"], count)
    rows["dose"] = rng.normal(5, 2, count).round(2)
    rows.loc[5::9, "dose"] = np.nan
    rows["y"] = rng.integers(0, 2, count)
    rows["billed"] = 7 * rows.y + 1
    rows["left"] = rows.day + pd.to_timedelta(rng.integers(3, 9, count), "D")
    rows["side"] = np.where(np.arange(count) % 4, "train", "test")
    return rows


def result(source, **options):
    report = knowable.audit(source, only=CHECKS, **STUDY | options)
    return [(one.check, one.verdict, one.columns, dict(one.counts)) for one in report.findings]


def opened(source, **options):
    spec = as_study(source, **options).examples
    return open_table(Connections(), spec.source, spec, "examples", spec.named_columns)


def cells(source, **options):
    table = opened(source, **options)
    return table.fetch(f"FROM {table.in_order}").to_pydict()


def as_records(rows):
    dated = rows.assign(
        day=rows.day.dt.strftime("%Y-%m-%d"), left=rows.left.dt.strftime("%Y-%m-%d")
    )
    return dated.to_dict("records")


def to_sqlite(rows, path, table="visits"):
    with closing(sqlite3.connect(path)) as database:
        rows.to_sql(table, database, index=False)


def packed(content, path, codec):
    with pa.output_stream(str(path), compression=codec) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


def lines(rows):
    return "".join(json.dumps(record) + "\n" for record in as_records(rows))


def _stata(version):
    dates = {"day": "td", "left": "td"}
    return lambda rows, path: rows.to_stata(
        path, write_index=False, convert_dates=dates, version=version
    )


def _orient(orient, **options):
    return lambda rows, path: rows.to_json(path, orient=orient, date_format="iso", **options)


SAVERS = {
    **{f"{one}.json": _orient(one) for one in ("records", "columns", "index", "split", "table")},
    "indented.json.gz": _orient("records", indent=2),
    "nan.json": lambda rows, path: path.write_text(json.dumps(as_records(rows)), "utf-8-sig"),
    "powershell.json": lambda rows, path: path.write_text(json.dumps(as_records(rows)), "utf-16"),
    "wrapped.json": lambda rows, path: path.write_text(
        json.dumps({"links": [{"rel": "next"}], "result": {"n": 1, "rows": as_records(rows)}})
    ),
    "lists.json": lambda rows, path: path.write_text(
        json.dumps(pd.DataFrame(as_records(rows)).to_dict("list"))
    ),
    "jq.json": lambda rows, path: path.write_text(
        "\n".join(json.dumps(record, indent=2) for record in as_records(rows))
    ),
    "lines.json": lambda rows, path: path.write_text(lines(rows)),
    "rows.ndjson": lambda rows, path: path.write_bytes(
        lines(rows).replace("\n", "\r\n\r\n").encode()
    ),
    "rows.jsonl.zst": lambda rows, path: packed(lines(rows), path, "zstd"),
    "rows.csv.zst": lambda rows, path: packed(rows.to_csv(index=False), path, "zstd"),
    "rows.sqlite": to_sqlite,
    "rows.db": to_sqlite,
    "114.dta": _stata(114),
    "118.dta": _stata(118),
    "rows.dta.gz": _stata(117),
    "rows.sav": pyreadstat.write_sav,
    "rows.zsav": lambda rows, path: pyreadstat.write_sav(rows, path, compress=True),
    "rows.xpt": pyreadstat.write_xport,
}
