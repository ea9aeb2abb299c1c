"""A real PostgreSQL server, and a BigQuery client that answers from Google's analyzer."""

import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pyarrow as pa
from google.api_core.exceptions import BadRequest
from google.cloud import bigquery

ZONE = "America/Los_Angeles"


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
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]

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
    """Type-checks and runs each query with zetasql. It has no credentials, and reaches nothing."""

    def __init__(self):
        self.stored, self.jobs = {}, []

    def list_tables(self, dataset):
        return [SimpleNamespace(table_id=name) for name in self.stored]

    def query(self, sql, job_config):
        self.jobs.append(job_config)
        used = {name: rows for name, rows in self.stored.items() if f"`{name}`" in sql}
        if job_config.dry_run and not sql.startswith("SELECT * FROM `"):
            return SimpleNamespace(total_bytes_processed=sum(rows.nbytes for rows in used.values()))
        schema, rows = evaluate(
            sql.replace("`project`.`cdr`.", ""), used, job_config.query_parameters
        )
        result = type("Rows", (list,), {"schema": schema})(rows)
        return SimpleNamespace(total_bytes_processed=0, schema=schema, result=lambda: result)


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
