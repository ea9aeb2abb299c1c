"""What is peculiar to Spark: its cache, and Spark Connect."""

import gc
import json
import subprocess
import sys
from datetime import date

import pyarrow as pa
import pytest
from pyarrow import parquet
from pyspark.errors import AnalysisException

import knowable
from knowable.engines.spark import Spark

COHORT = pa.table(
    {"id": [1, 2, 3], "t": [date(2021, 3, 5)] * 3, "side": ["train", "train", "test"]}
)
LABS = pa.table({"id": [1, 1, 2, 4], "t": [date(2021, 3, day) for day in (4, 5, 6, 7)]})


def findings(cohort, labs):
    events = {"labs": {"source": labs, "time": "t"}}
    report = knowable.audit(cohort, entity="id", time="t", split="side", events=events)
    return [[found.check, str(found.verdict), dict(found.counts)] for found in report]


def is_cached(frame):
    """As the session has it. `is_cached` only remembers the call."""
    return frame.storageLevel.useMemory


def test_the_users_caches_outlast_a_spark_audit(spark, session):
    gc.collect()
    views = {table.name for table in session.catalog.listTables()}
    cohort, labs = spark(COHORT).cache(), spark(LABS)
    twin, part = labs.select("*").cache(), labs.where("id = 1").cache()
    assert findings(cohort, labs) == findings(COHORT, LABS)
    gc.collect()
    assert all(map(is_cached, (cohort, twin, part)))
    assert {table.name for table in session.catalog.listTables()} == views


def test_a_spark_cache_with_the_plan_of_ours_is_left(session):
    query = "SELECT 7 AS n"
    theirs = session.sql(query).cache()
    engine = Spark(session)
    assert engine.value(f"SELECT n FROM {engine.keep(query)}") == 7
    del engine
    gc.collect()
    assert is_cached(theirs)


def test_a_spark_that_refuses_to_cache(spark, monkeypatch):
    def refuse(*_):
        raise AnalysisException(
            "[NOT_SUPPORTED_WITH_SERVERLESS] PERSIST TABLE is not supported on serverless compute."
        )

    cohort, labs = spark(COHORT), spark(LABS)
    for method in ("cache", "persist", "unpersist"):
        monkeypatch.setattr(type(labs), method, refuse)
    assert findings(cohort, labs) == findings(COHORT, labs) == findings(COHORT, LABS)


# A process is a client of Spark Connect or of classic Spark, so this one runs apart.
CONNECT = """
import gc, json, sys
import knowable
from pyspark.sql import SparkSession

url, folder = sys.argv[1:]
session = SparkSession.builder.remote(url).getOrCreate()
cohort, labs = (session.read.parquet(f"{folder}/{name}.parquet").cache() for name in ("cohort", "labs"))
labs.createTempView("labs")
answers = []
for examples, source in ((cohort, labs), (f"{folder}/cohort.parquet", {"url": url, "table": "labs"})):
    events = {"labs": {"source": source, "time": "t"}}
    report = knowable.audit(examples, entity="id", time="t", split="side", events=events)
    answers.append([[found.check, str(found.verdict), dict(found.counts)] for found in report])
    late = len(report["late-events"].rows())
del report
gc.collect()
cached = [frame.storageLevel.useMemory for frame in (cohort, labs)]
print(json.dumps([answers, late, cached, [table.name for table in session.catalog.listTables()]]))
"""


def test_spark_connect(session, tmp_path):
    pytest.importorskip("zstandard", reason="Spark Connect needs pyspark[connect]")
    for name, rows in (("cohort", COHORT), ("labs", LABS)):
        parquet.write_table(rows, tmp_path / f"{name}.parquet")
    url = f"sc://127.0.0.1:{session.conf.get('spark.connect.grpc.binding.port')}"
    done = subprocess.run(
        [sys.executable, "-c", CONNECT, url, tmp_path], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [[findings(COHORT, LABS)] * 2, 2, [True, True], ["labs"]]
