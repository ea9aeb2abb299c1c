"""How each warehouse says what sqlglot cannot carry over from DuckDB's dialect."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import count

import sqlglot
from sqlglot import exp

from knowable.engines.base import QueryError
from knowable.engines.duck import PRINTABLE
from knowable.study.durations import DAY

Template = str | Callable[..., str]

_SPACE = " \t\r\n\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"
_EPOCH = "DATE '1970-01-01'"
_POSTGRES_NAIVE = (
    f"(CAST(CAST({{0}} AS date) - {_EPOCH} AS bigint) * {DAY}"
    " + CAST(date_part('epoch', CAST({0} AS time)) * 1000000 AS bigint))"
)
_SECOND = "FLOOR({0} / 1000000.0)"
_POSTGRES_DAY = f"({_EPOCH} + CAST(FLOOR({{0}} / {DAY}.0) AS int))"
_SPARK_DAY = f"date_from_unix_date(CAST(FLOOR({{0}} / {DAY}) AS INT))"


def _skipping_nulls(function: str) -> Template:
    """BigQuery's GREATEST and LEAST are NULL if any argument is, so the others stand in for it."""

    def write(*values: str) -> str:
        turns = (", ".join(values[at:] + values[:at]) for at in range(len(values)))
        return f"{function}({', '.join(f'COALESCE({turn})' for turn in turns)})"

    return write


_FUNCTIONS: Mapping[str, Mapping[str, Template]] = {
    "duckdb": PRINTABLE,
    "postgres": {
        "date_of": f"({_EPOCH} + CAST({{0}} AS int))",
        "micros_of_date": f"(CAST({{0}} - {_EPOCH} AS bigint) * {DAY})",
        "micros_of_naive": _POSTGRES_NAIVE,
        "micros_of_zoned": _POSTGRES_NAIVE.replace("{0}", "({0} AT TIME ZONE 'UTC')"),
        "wall_clock": f"({{0}} + 1000000 * CAST(date_part('epoch', to_timestamp({_SECOND})"
        f" AT TIME ZONE {{1}}) - {_SECOND} AS bigint))",
        "utc_of": f"({{0}} + 1000000 * CAST(date_part('epoch', to_timestamp({_SECOND})"
        f" AT TIME ZONE 'UTC' AT TIME ZONE {{1}}) - {_SECOND} AS bigint))",
        "tidy": f"btrim({{0}}, '{_SPACE}')",
        "fingerprint": "COALESCE(hashtextextended(CAST({0} AS text), 0), 1)",
        "xor": "({0} # {1})",
        "monthday": f"date_part('day', {_POSTGRES_DAY})",
        "months_later": f"({{0}} + {DAY} * CAST(CAST({_POSTGRES_DAY} + make_interval(months => {{1}})"
        f" AS date) - {_POSTGRES_DAY} AS bigint))",
        "earliest": "(array_agg({1} ORDER BY {0}, {1}) FILTER (WHERE {1} IS NOT NULL))[1]",
        "latest": "(array_agg({1} ORDER BY {0} DESC, {1} DESC) FILTER (WHERE {1} IS NOT NULL))[1]",
        "matches": "({0} ~ {1})",
        "extract": lambda text, pattern, group: (
            f"COALESCE((regexp_match({text}, '(' || {pattern} || ')'))[{int(group) + 1}], '')"
        ),
        # A cast that fails is an error before PostgreSQL 16, so the text is looked at first.
        "try_bigint": "CASE WHEN CAST({0} AS text) ~ '^ *[-+]?[0-9]{{1,19}} *$' THEN CASE WHEN"
        " ABS(CAST({0} AS numeric)) <= 9223372036854775807 THEN CAST({0} AS bigint) END END",
        "try_double": "CASE WHEN CAST({0} AS text) ~ '^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)"
        "([eE][-+]?[0-9][0-9]?)? *$' THEN CAST({0} AS double precision) END",
    },
    "spark": {
        "date_of": "date_from_unix_date(CAST({0} AS INT))",
        "micros_of_date": f"(CAST(unix_date({{0}}) AS BIGINT) * {DAY})",
        "micros_of_naive": "timestampdiff(MICROSECOND, TIMESTAMP_NTZ '1970-01-01 00:00:00', {0})",
        "micros_of_zoned": "unix_micros({0})",
        "wall_clock": "unix_micros(from_utc_timestamp(timestamp_micros({0}), {1}))",
        "utc_of": "unix_micros(to_utc_timestamp(timestamp_micros({0}), {1}))",
        "tidy": f"btrim({{0}}, '{_SPACE}')",
        "fingerprint": "xxhash64({0})",
        "xor": "({0} ^ {1})",
        "monthday": f"day({_SPARK_DAY})",
        "months_later": f"({{0}} + {DAY} * CAST(datediff(add_months({_SPARK_DAY}, {{1}}),"
        f" {_SPARK_DAY}) AS BIGINT))",
        "earliest": "MIN(CASE WHEN {1} IS NOT NULL THEN named_struct('t', {0}, 'v', {1}) END).v",
        "latest": "MAX(CASE WHEN {1} IS NOT NULL THEN named_struct('t', {0}, 'v', {1}) END).v",
        "matches": "({0} RLIKE {1})",
        "extract": "regexp_extract({0}, {1}, {2})",
        "replace": lambda text, pattern, by: (
            f"regexp_replace({text}, {pattern}, {by.replace(chr(92) * 2, '$')})"
        ),
    },
    "bigquery": {
        "date_of": "DATE_FROM_UNIX_DATE({0})",
        "micros_of_date": f"(UNIX_DATE({{0}}) * {DAY})",
        "micros_of_naive": "UNIX_MICROS(TIMESTAMP({0}, 'UTC'))",
        "micros_of_zoned": "UNIX_MICROS({0})",
        "wall_clock": "UNIX_MICROS(TIMESTAMP(DATETIME(TIMESTAMP_MICROS({0}), {1}), 'UTC'))",
        "utc_of": "UNIX_MICROS(TIMESTAMP(DATETIME(TIMESTAMP_MICROS({0}), 'UTC'), {1}))",
        "tidy": "NORMALIZE(TRIM({0}))",
        "fingerprint": "COALESCE(FARM_FINGERPRINT(CAST({0} AS STRING)), 1)",
        "xor": "({0} ^ {1})",
        "monthday": "EXTRACT(DAY FROM TIMESTAMP_MICROS({0}) AT TIME ZONE 'UTC')",
        "months_later": "UNIX_MICROS(TIMESTAMP(DATETIME_ADD(DATETIME(TIMESTAMP_MICROS({0}), 'UTC'),"
        " INTERVAL {1} MONTH), 'UTC'))",
        "earliest": "ARRAY_AGG({1} IGNORE NULLS ORDER BY {0}, {1} LIMIT 1)[SAFE_OFFSET(0)]",
        "latest": "ARRAY_AGG({1} IGNORE NULLS ORDER BY {0} DESC, {1} DESC LIMIT 1)[SAFE_OFFSET(0)]",
        # Its own exact percentiles are window functions, which cannot be grouped.
        "median": "((ARRAY_AGG({0} IGNORE NULLS ORDER BY {0})[SAFE_OFFSET(DIV(COUNT({0}) - 1, 2))]"
        " + ARRAY_AGG({0} IGNORE NULLS ORDER BY {0})[SAFE_OFFSET(DIV(COUNT({0}), 2))]) / 2)",
        "matches": "REGEXP_CONTAINS({0}, {1})",
        "extract": "COALESCE(REGEXP_EXTRACT({0}, {1}), '')",
        "greatest": _skipping_nulls("GREATEST"),
        "least": _skipping_nulls("LEAST"),
    },
}
DIALECTS = tuple(_FUNCTIONS)


# Parsing is slow and queries repeat. The bound only keeps a long-lived process from growing.
@lru_cache(maxsize=512)
def translate(query: str, dialect: str) -> tuple[str, frozenset[str]]:
    """The query in `dialect`, and the names of the relations that it reads."""
    try:
        tree = sqlglot.parse_one(query, read="duckdb")
    except sqlglot.errors.SqlglotError as error:
        raise QueryError(f"A query could not be translated: {str(error).splitlines()[0]}") from None
    tables = frozenset(table.name for table in tree.find_all(exp.Table))
    names = (f"part_{number}" for number in count())
    # Children first, since a template takes its arguments as finished text.
    for node in reversed(list(tree.dfs())):
        if isinstance(node, exp.Subquery) and isinstance(node.parent, exp.From | exp.Join):
            if not node.alias and isinstance(node.this, exp.Query):
                node.set("alias", exp.TableAlias(this=exp.to_identifier(next(names))))
        elif dialect == "bigquery" and isinstance(node, exp.Window | exp.Select):
            _fit_to_bigquery(node)
        elif (call := _call(node)) and (template := _FUNCTIONS[dialect].get(call[0])):
            arguments = [_spelled(argument, dialect) for argument in call[1]]
            write = template if callable(template) else template.format
            node.replace(exp.var(write(*arguments)))
    return _spelled(tree, dialect), tables


def _fit_to_bigquery(node: exp.Window | exp.Select) -> None:
    if isinstance(node, exp.Select):
        # Some releases of its analyzer take QUALIFY only after another clause.
        if node.args.get("qualify") and not node.args.get("where"):
            node.set("where", exp.Where(this=exp.true()))
    elif node.args.get("spec") or isinstance(node.this, exp.Min | exp.Max | exp.Sum | exp.Count):
        # In a window's frame, NULL can only be the least value. Ours are ordered by columns that
        # have no NULL, so that changes nothing.
        for ordered in node.find_all(exp.Ordered):
            ordered.set("nulls_first", not ordered.args.get("desc"))


def quoted(name: str, dialect: str) -> str:
    return exp.to_identifier(name, quoted=True).sql(dialect)


def _spelled(node: exp.Expr, dialect: str) -> str:
    bare = not isinstance(node, exp.Binary | exp.Neg | exp.Not)
    sql = node.sql(dialect, identify=True, unsupported_level=sqlglot.ErrorLevel.RAISE)
    return sql if bare else f"({sql})"


def _call(node: exp.Expr) -> tuple[str, list[exp.Expr]] | None:
    """The node's name in `_FUNCTIONS` and its arguments, if it is a call."""
    match node:
        case exp.Anonymous():
            return node.name.lower(), node.expressions
        case exp.Greatest() | exp.Least():
            return node.key, [node.this, *node.expressions]
        case exp.BitwiseXor():
            return "xor", [node.this, node.expression]
        case exp.Median():
            return "median", [node.this]
        case exp.RegexpLike():
            return "matches", [node.this, node.expression]
        case exp.RegexpExtract():
            return "extract", [node.this, node.expression, node.args["group"]]
        case exp.RegexpReplace():
            return "replace", [node.this, node.expression, node.args["replacement"]]
        case exp.TryCast():
            return f"try_{node.to.sql('duckdb').lower()}", [node.this]
        case _:
            return None
