"""Each engine, as a function that stores a table and returns its source."""

import itertools
import os
import tempfile

import psycopg
import pyarrow as pa
import pytest
from pyarrow import parquet
from servers import ZONE, ZetaClient, free_port, postgres_server

NAMES = (f"Table {number}" for number in itertools.count())
POSTGRES_TYPES = {"int": "bigint", "dou": "float8", "boo": "boolean", "dat": "date"}


@pytest.fixture(autouse=True)
def no_google_credentials(monkeypatch):
    """A real client would search for some, and ask a metadata server too."""

    def refuse(*_, **__):
        pytest.fail("A test made a real BigQuery client. Give it a ZetaClient.")

    monkeypatch.setattr("google.auth.default", refuse)


@pytest.fixture(scope="session")
def server():
    """A PostgreSQL server on loopback, and the URLs of its owner and of a role that may only read."""
    with postgres_server() as urls:
        yield urls


@pytest.fixture(scope="session")
def postgres(server):
    owner, reader = server

    def store(rows, name=None):
        def stored(kind):
            if pa.types.is_timestamp(kind):
                return "timestamptz" if kind.tz else "timestamp"
            return POSTGRES_TYPES.get(str(kind)[:3], "text")

        name = name or next(NAMES)
        columns = ", ".join(
            f'"{f.name.replace(chr(34), chr(34) * 2)}" {stored(f.type)}' for f in rows.schema
        )
        with psycopg.connect(owner) as connection:
            connection.execute(
                f'CREATE TABLE "{name}" ({columns}); GRANT SELECT ON "{name}" TO reader'
            )
            with connection.cursor().copy(f'COPY "{name}" FROM STDIN') as copy:
                for row in zip(*rows.to_pydict().values(), strict=True):
                    copy.write_row(row)
        return {"url": reader, "table": name}

    return store


@pytest.fixture(scope="session")
def session():
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.sql.session.timeZone": ZONE,
        "spark.sql.shuffle.partitions": 1,
        "spark.sql.adaptive.enabled": False,
        "spark.sql.codegen.wholeStage": False,
        "spark.sql.warehouse.dir": tempfile.mkdtemp(),
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": free_port(),
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
    }
    spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    yield spark
    spark.stop()


@pytest.fixture(scope="session")
def spark(session, tmp_path_factory):
    def store(rows, name=None):
        file = tmp_path_factory.mktemp("spark") / "rows.parquet"
        parquet.write_table(rows, file, coerce_timestamps="us")
        frame = session.read.parquet(str(file))
        if not name:
            return frame
        frame.createOrReplaceTempView(name)
        return {"connection": session, "table": name}

    return store


@pytest.fixture(scope="session")
def client():
    return ZetaClient()


@pytest.fixture(scope="session")
def bigquery(client):
    def store(rows, name=None):
        name = name or next(NAMES).replace(" ", "_")
        client.stored[name] = rows
        return {"connection": client, "table": name}

    return store


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Spark and zetasql are slow to start, so each gets one worker."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("spark" if "spark" in item.name else "others"))


@pytest.fixture(params=["postgres", "spark", "bigquery"])
def store(request):
    return request.getfixturevalue(request.param)
