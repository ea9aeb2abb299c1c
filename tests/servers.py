"""A real PostgreSQL server, and a BigQuery client that answers from Google's analyzer."""

import json
import math
import os
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import duckdb
import psycopg
import pyarrow as pa
import sqlglot
from google.api_core.exceptions import BadRequest, InternalServerError, NotFound
from google.cloud import bigquery
from sqlglot.optimizer.pushdown_projections import pushdown_projections
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import traverse_scope

ZONE = "America/Los_Angeles"
_ARROW_TYPES = {
    "INT64": pa.int64(),
    "FLOAT64": pa.float64(),
    "BOOL": pa.bool_(),
    "STRING": pa.string(),
    "DATE": pa.date32(),
    "DATETIME": pa.timestamp("us"),
    "TIMESTAMP": pa.timestamp("us", "UTC"),
}


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


@contextmanager
def postgres_server():
    """On loopback. Gives the URLs of its owner, and of a role that may only read."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    programs = Path(shutil.which("initdb") or debian[-1]).parent
    folder = tempfile.mkdtemp()
    # PostgreSQL does not run as root.
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    if user:
        shutil.chown(folder, "nobody")
    port = free_port()

    def run(program, *arguments):
        command = [programs / program, "-D", f"{folder}/data", *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=folder, **user)

    run("initdb", "-U", "owner", "-A", "trust", "-E", "UTF8", "--no-sync")
    options = f"-p {port} -k {folder} -c listen_addresses=127.0.0.1 -c fsync=off -c timezone={ZONE}"
    run("pg_ctl", "-o", options, "-l", f"{folder}/log", "-w", "start")
    try:
        owner, reader = (
            f"postgresql://{role}@127.0.0.1:{port}/postgres" for role in ("owner", "reader:s3cret")
        )
        with psycopg.connect(owner) as connection:
            connection.execute("""
                CREATE ROLE reader LOGIN; ALTER ROLE reader SET default_transaction_read_only = on;
                REVOKE ALL ON DATABASE postgres FROM PUBLIC; GRANT CONNECT ON DATABASE postgres TO reader""")
        yield owner, reader
    finally:
        run("pg_ctl", "-m", "immediate", "stop")
        shutil.rmtree(folder)


class ZetaClient(bigquery.Client):
    """Type-checks and runs each query with zetasql. It has no credentials, and reaches nothing.

    It has the service's limits on a request, its hidden tables of results, and its way of billing.
    """

    def __init__(self, scale=1):
        """Each stored row is billed as `scale` rows."""
        self.stored, self.jobs, self.scale = {}, [], scale
        self.billed, self.sent, self.fetched, self.longest_query = 0, [], 0, 0
        self.unscaled, self.external = set(), set()
        """Tables that are billed as they are, and those for which a dry run reports 0 bytes."""
        self._results, self.expired = {}, set()

    def expire_results(self):
        self.expired |= self._results.keys()

    def list_tables(self, dataset):
        return [SimpleNamespace(table_id=name) for name in self.stored]

    def get_table(self, name):
        rows = len(self.stored[name.rpartition(".")[2]])
        return SimpleNamespace(table_type="TABLE", num_rows=rows, streaming_buffer=None)

    def query(self, sql, job_config, location=None):
        self.jobs.append(job_config)
        self.longest_query = max(self.longest_query, len(sql))
        parameters = job_config.query_parameters
        if len(sql) > 1024_000 or len(json.dumps(job_config.to_api_repr())) + len(sql) > 10**7:
            raise BadRequest("The query is too large.")
        sql = re.sub(r"`project`\.`(cdr|_hidden)`\.", "", sql)
        named = set(re.findall("`([^`]+)`", sql))
        if gone := named & self.expired:
            raise NotFound(f"Not found: Table project:_hidden.{min(gone)} was not found")
        used = {name: rows for name, rows in self.stored.items() if name in named}
        used |= {name: self._results[name]() for name in named & self._results.keys()}
        sizes = self._bytes_read(sql, used)
        if job_config.dry_run:
            is_description = sql.startswith("SELECT * FROM ") and sql.endswith(" AS source")
            empty = {name: rows[:0] for name, rows in used.items()}
            return SimpleNamespace(
                total_bytes_processed=sum(
                    n for name, n in sizes.items() if name not in self.external
                ),
                referenced_tables=list(used),
                schema=self._evaluate(sql, empty, parameters)[0] if is_description else None,
                location="EU",
            )
        if not used and parameters and location != "EU":
            raise BadRequest("The result would lie in another location than the data set.")
        billed = max(math.ceil(sum(sizes.values()) / 2**20), 10 * len(used)) * 2**20
        if billed > job_config.maximum_bytes_billed:
            said = f"Query exceeded limit for bytes billed: {job_config.maximum_bytes_billed}."
            raise InternalServerError(said, errors=[{"reason": "bytesBilledLimitExceeded"}])
        self.billed += billed
        self.sent += [parameter.value for parameter in parameters]
        name = f"anon{len(self._results)}"
        schema, rows = self._evaluate(sql, used, parameters)
        self._results[name] = cache(lambda: self._as_table(sql, used, parameters, schema, rows))

        def result(max_results=None):
            self.fetched += len(rows[:max_results])
            return type("Rows", (list,), {"schema": schema})(rows[:max_results])

        table = SimpleNamespace(project="project", dataset_id="_hidden", table_id=name)
        return SimpleNamespace(total_bytes_billed=billed, destination=table, result=result)

    def _evaluate(self, sql, tables, parameters):
        return evaluate(sql, tables, parameters)

    def _as_table(self, sql, tables, parameters, schema, rows):
        types = [_ARROW_TYPES[field.field_type] for field in schema]
        assert len({field.name for field in schema}) == len(schema), "a table's names must differ"
        if times := [f.name for f in schema if f.field_type in ("TIMESTAMP", "DATETIME")]:
            # The wrapper loses their fractions, or all of them.
            exact = ", ".join(f"UNIX_MICROS(CAST({t} AS TIMESTAMP)) AS {t}" for t in times)
            rows = self._evaluate(f"SELECT * REPLACE ({exact}) FROM ({sql})", tables, parameters)[1]
        cells = [pa.array([row[at] for row in rows], kind) for at, kind in enumerate(types)]
        return pa.table(cells, names=[field.name for field in schema])

    def _bytes_read(self, sql, tables):
        """Each column that the query needs counts once, and in full."""
        if not tables:
            return {}
        schema = {
            name.lower(): dict.fromkeys(rows.column_names, "INT") for name, rows in tables.items()
        }
        tree = sqlglot.parse_one(sql, "bigquery")
        tree = qualify(tree, dialect="bigquery", schema=schema, validate_qualify_columns=False)
        read = set()
        for scope in traverse_scope(pushdown_projections(tree)):
            for column in scope.columns:
                if isinstance(table := scope.sources.get(column.table), sqlglot.exp.Table):
                    read.add((table.name, column.name.lower()))
        return {
            name: (self.scale if name in self.stored.keys() - self.unscaled else 1)
            * sum(
                cells.nbytes if cells.type == pa.string() else 8 * len(cells)
                for heading, cells in zip(rows.column_names, rows.columns, strict=True)
                if (name.lower(), heading.lower()) in read
            )
            for name, rows in tables.items()
        }


class LargeClient(ZetaClient):
    """The same stand-in, for more rows than zetasql can take. DuckDB runs its queries."""

    def _evaluate(self, sql, tables, parameters):
        sql = re.sub(r"UNNEST\(JSON_QUERY_ARRAY\(@\w+\)\) AS line", "sent", sql)
        with duckdb.connect(config={"threads": 1}) as connection:
            connection.execute("""SET TimeZone = 'UTC';
                CREATE MACRO farm_fingerprint(x) AS CAST(hash(x) >> 1 AS BIGINT);
                CREATE MACRO normalize(x) AS nfc_normalize(x)""")
            for parameter in parameters:
                lines = pa.array(map(json.dumps, json.loads(parameter.value)), pa.string())
                connection.register("sent", pa.table({"line": lines}))
            for name, rows in tables.items():
                connection.register(name, rows)
            query = sqlglot.transpile(sql, "bigquery", "duckdb")[0]
            answer = connection.sql(query).to_arrow_table()
        # A sum of integers is an integer in BigQuery.
        cells = [c.cast(pa.int64()) if pa.types.is_decimal(c.type) else c for c in answer.columns]
        types = (_type_of(column.type) for column in cells)
        schema = list(map(bigquery.SchemaField, answer.column_names, types))
        return schema, list(zip(*(column.to_pylist() for column in cells), strict=True))


def evaluate(sql, tables, parameters=()):
    from zetasql import api, types
    from zetasql.core import ServerError, ZetaSqlLocalService

    kind = types.TypeKind
    language = types.LanguageOptions.maximum_features()
    language.product_mode = types.ProductMode.PRODUCT_EXTERNAL
    catalog = api.CatalogBuilder("catalog").with_builtin_functions(
        types.ZetaSQLBuiltinFunctionOptions(language_options=language)
    )
    content, clauses = {}, []
    for name, rows in tables.items():
        # Times go in as text, and get their types from a cast.
        table, cast = api.TableBuilder(f"raw_{name}"), []
        for place, field in enumerate(rows.schema):
            table.add_column(f"c{place}", kind.TYPE_STRING)
            cast.append(f"CAST(c{place} AS {_type_of(field.type)}) AS `{field.name}`")
        catalog.add_table(table.build())
        cells = zip(*rows.to_pydict().values(), strict=True)
        content[f"raw_{name}"] = api.create_table_content(
            [[c if c is None else str(c) for c in row] for row in cells]
        )
        clauses.append(f"`{name}` AS (SELECT {', '.join(cast)} FROM `raw_{name}`)")
    if clauses:
        sql = f"WITH {', '.join(clauses)}" + (
            f", {sql[5:]}" if sql.startswith("WITH ") else f" {sql}"
        )
    # Its wrapper cannot pass parameters, so each is written in as the string that it is.
    for parameter in parameters:
        sql = re.sub(
            rf"@{parameter.name}\b", lambda _, value=parameter.value: json.dumps(value), sql
        )
    options = types.AnalyzerOptions(language_options=language, default_timezone="UTC")
    try:
        answer = ZetaSqlLocalService.get_instance().evaluate_query(
            sql=sql,
            options=options,
            simple_catalog=catalog.build(),
            table_content=content,
        )
    except ServerError as error:
        raise BadRequest(str(error)) from error
    names = [
        kind(column.type.type_kind).name.removeprefix("TYPE_") for column in answer.prepared.columns
    ]
    schema = [
        bigquery.SchemaField(column.name, "FLOAT64" if name == "DOUBLE" else name)
        for column, name in zip(answer.prepared.columns, names, strict=True)
    ]
    rows = answer.content.table_data.row if answer.content and answer.content.table_data else []
    return schema, [tuple(map(_python, row.cell)) for row in rows]


def _type_of(stored):
    if pa.types.is_timestamp(stored):
        return "TIMESTAMP" if stored.tz else "DATETIME"
    return {"int": "INT64", "dou": "FLOAT64", "boo": "BOOL", "dat": "DATE"}.get(
        str(stored)[:3], "STRING"
    )


def _python(cell):
    if cell.date_value is not None:
        return date(1970, 1, 1) + timedelta(cell.date_value)
    if cell.timestamp_value is not None:
        # The wrapper drops its fields. No count depends on one, as queries return times as numbers.
        return datetime.fromtimestamp(0, UTC)
    if cell.datetime_value is not None:
        bits = cell.datetime_value.bit_field_datetime_seconds
        return datetime(
            *(
                bits >> shift & (2**size - 1)
                for shift, size in ((26, 14), (22, 4), (17, 5), (12, 5), (6, 6), (0, 6))
            )
        )
    plain = (cell.int64_value, cell.double_value, cell.string_value, cell.bool_value)
    return next((value for value in plain if value is not None), None)
