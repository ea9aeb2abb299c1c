"""The line that most likely made a leak which the values show and no observed call made."""

import ast
from collections.abc import Collection

from knowable.execution.watch.reading.syntax import Statement, Syntax
from knowable.execution.watch.sites import Site, Stack
from knowable.tables.words import word_set

STATISTICS = word_set(
    "mean median mode std var min max quantile percentile rank qcut value_counts transform agg "
    "nanmean nanmedian nanstd average zscore corr corrwith corrcoef cov sum count size rolling "
    "interpolate bfill shift winsorize svd ttest_ind pearsonr spearmanr over"
)


def feeding(syntax: Syntax, stack: Stack) -> list[Statement]:
    """The statements whose results can reach the call at `stack`, going by names."""
    calls = syntax.statements_at(stack)
    needed = {name for statement in calls for name in statement.words}
    feeders: dict[Statement, None] = {}
    earlier = [one for one in syntax.statements if not _comes_after(one, calls)]
    while new := [one for one in earlier if one not in feeders and _writes(one) & needed]:
        feeders |= dict.fromkeys(new)
        needed |= {word for statement in new for word in statement.words}
    return [statement for statement in syntax.statements if statement in feeders]


def _comes_after(statement: Statement, calls: list[Statement]) -> bool:
    order = statement.scope.statements
    return any(
        call.scope is statement.scope and order.index(statement) >= order.index(call)
        for call in calls
    )


def _writes(statement: Statement) -> set[str]:
    node = statement.node
    if isinstance(node, ast.Return) and statement.scope.function:
        return {statement.scope.function.name}
    targets: list[ast.AST] = list(getattr(node, "targets", []))
    if isinstance(node, ast.For) and isinstance(node.iter, ast.Tuple | ast.List):
        # `for frame in (train, test)` writes to both.
        targets += node.iter.elts
    targets += filter(None, [getattr(node, "target", None)])
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        in_place = any(keyword.arg == "inplace" for keyword in node.value.keywords)
        if in_place or statement.words & {"append", "extend"}:
            targets.append(node.value.func)
    return {part.id for one in targets for part in ast.walk(one) if isinstance(part, ast.Name)}


def likeliest_line(
    syntax: Syntax,
    stack: Stack,
    doing: Collection[str],
    about: Collection[str],
    target: str | None = None,
) -> Site | None:
    """The first line behind `stack` that calls one of `doing`, best if it names one of `about`."""

    def merit(statement: Statement) -> tuple[bool, ...]:
        return (
            not statement.mentions("train"),
            target in statement.words,
            bool(statement.words & set(about)),
        )

    lines = [one for one in feeding(syntax, stack) if one.words & set(doing)]
    return max(lines, key=merit).site if lines else None


def line_that_uses(
    syntax: Syntax, stack: Stack, target: str, about: Collection[str]
) -> Site | None:
    """The line behind `stack` that makes something of the target, and does not just set it apart."""

    def computes(statement: Statement) -> bool:
        kinds = ast.BinOp | ast.Compare | ast.IfExp
        return any(isinstance(node, kinds) for node in statement.own_nodes) or bool(
            statement.words & (STATISTICS | {"groupby", "where", "map", "query"})
        )

    lines = [one for one in feeding(syntax, stack) if target in one.words and computes(one)]
    named = [one for one in lines if one.words & set(about)]
    return (named or lines)[0].site if lines else None
