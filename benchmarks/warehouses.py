"""The audit inside PostgreSQL and Spark: python benchmarks/warehouses.py [postgres] [omop] [spark]"""

import compileall
import json
import os
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from urllib.request import urlopen

import duckdb
import psycopg
import synthetic_cdm
from events import prepared
from harness import goal, knowable, python, side_by_side

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from servers import postgres_server

EVENTS, PEOPLE = 10_000_000, 100_000
STUDY = """
[examples]
source = {cohort}
entity = "person_id"
time = "index_date"
[events.events]
source = {{ url = "{url}", table = "events" }}
time = "event_date"
"""
OMOP_STUDY = """
[omop]
source = {{ url = "{url}", schema = "public" }}
target_concepts = [{target}]
[examples]
source = {cohort}
target = "outcome"
"""
BY_HAND = """
import psycopg, sys
print(*psycopg.connect(sys.argv[1]).execute('''SELECT SUM(late), COUNT(*) FILTER (WHERE late > 0) FROM (
    SELECT person_id, COUNT(*) AS total, COUNT(*) FILTER (WHERE event_date >= index_date) AS late
    FROM events JOIN cohort USING (person_id) GROUP BY person_id) AS people''').fetchone())
"""
TABLES = {
    "events": "person_id bigint, event_date date, concept int, value float8",
    "cohort": "person_id bigint, index_date date, split text, risk float8, age int",
}


def postgres():
    folder = prepared(EVENTS, PEOPLE)
    with postgres_server() as (owner, reader):
        with psycopg.connect(owner, autocommit=True) as connection:
            for name, columns in TABLES.items():
                file = folder / f"{name}.csv"
                duckdb.sql(f"COPY (FROM '{folder}/{name}.parquet') TO '{file}' (HEADER false)")
                connection.execute(
                    f"CREATE UNLOGGED TABLE {name} ({columns}); GRANT SELECT ON {name} TO reader"
                )
                with (
                    connection.cursor().copy(f"COPY {name} FROM STDIN CSV") as copy,
                    file.open("rb") as rows,
                ):
                    while chunk := rows.read(2**20):
                        copy.write(chunk)
                file.unlink()
            connection.execute("VACUUM ANALYZE")
        commands = {"by hand": python(BY_HAND, reader)}
        for place, cohort in (
            ("local", '"cohort.parquet"'),
            ("remote", f'{{ url = "{reader}", table = "cohort" }}'),
        ):
            study = folder / f"postgres-{place}.toml"
            study.write_text(STUDY.format(cohort=cohort, url=reader))
            commands[f"{place} cohort"] = knowable("audit", study, "--format", "json")
        by_hand, *audits = side_by_side(commands).values()
    for name, audit in zip(list(commands)[1:], audits, strict=True):
        counts = json.loads(audit.output)["findings"][0]["counts"]
        assert f"{counts['rows']} {counts['entities']}\n" == by_hand.output, "the two ways disagree"
        goal(f"{name} / by hand", audit.seconds / by_hand.seconds, 1.5)
        goal(f"{name}, MB", audit.megabytes, 300)


def omop():
    """Every check that an OMOP cohort allows, against the queries of omop_by_hand.py."""
    with postgres_server() as (owner, reader), tempfile.TemporaryDirectory() as folder:
        with psycopg.connect(owner, autocommit=True) as connection:
            synthetic_cdm.fill(connection)
            with connection.cursor().copy("COPY study_cohort TO STDOUT CSV HEADER") as copy:
                Path(folder, "cohort.csv").write_bytes(b"".join(copy))
        commands = {"by hand": [sys.executable, Path(__file__).parent / "omop_by_hand.py", reader]}
        for place, cohort in (
            ("local", '"cohort.csv"'),
            ("remote", f'{{ url = "{reader}", table = "study_cohort" }}'),
        ):
            study = Path(folder, f"{place}.toml")
            page = OMOP_STUDY.format(cohort=cohort, url=reader, target=synthetic_cdm.TARGET)
            study.write_text(page)
            commands[f"OMOP, {place} cohort"] = knowable("audit", study, "--format", "json")
        by_hand, *audits = side_by_side(commands).values()
    for name, audit in zip(list(commands)[1:], audits, strict=True):
        assert timing(audit.output) == json.loads(by_hand.output), "the two ways disagree"
        goal(f"{name} / by hand", audit.seconds / by_hand.seconds, 1.5)


def timing(report):
    """The counts of `late-events`, in the form in which omop_by_hand.py prints them."""
    keys = ("total", "before", "at", "after", "entities")
    return {
        finding["source"]: [finding["counts"][key] for key in keys]
        for finding in json.loads(report)["findings"]
        if finding["check"] == "late-events"
    }


def spark():
    """On two worker processes. Spark's own metrics say how much each task sent to the driver."""
    import pyspark
    from pyspark.sql import SparkSession

    import knowable as library

    os.environ |= {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_HOME": pyspark.__path__[0],
        "SPARK_SCALA_VERSION": "2.13",
    }
    folder = prepared(EVENTS, PEOPLE)
    settings = {"spark.sql.shuffle.partitions": 4, "spark.sql.autoBroadcastJoinThreshold": -1}
    session = (
        SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
    )
    cohort, events = (
        session.read.parquet(str(folder / f"{name}.parquet")) for name in ("cohort", "events")
    )
    declared = {"entity": "person_id", "time": "index_date", "only": "late-events"}
    report = library.audit(
        cohort, **declared, events={"events": {"source": events, "time": "event_date"}}
    )
    time.sleep(2)
    api = (
        f"{session.sparkContext.uiWebUrl}/api/v1/applications/{session.sparkContext.applicationId}"
    )
    stages, executors = (json.load(urlopen(f"{api}/{part}")) for part in ("stages", "executors"))
    workers = sum(one["id"] != "driver" and one["completedTasks"] > 0 for one in executors)
    read, sent = (sum(stage[key] for stage in stages) for key in ("inputRecords", "resultSize"))
    print(f"  {report['late-events'].counts['rows']:,} late; {workers} workers read {read:,} rows")
    print(f"  and sent the driver {sent / 1000:,.0f} kB, with the tasks' own bookkeeping")
    session.stop()


if __name__ == "__main__":
    # As pip does when it installs. An editable install may otherwise compile its source in each run.
    compileall.compile_dir(Path(find_spec("knowable").origin).parent, quiet=1)
    for part in (postgres, omop, spark):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
