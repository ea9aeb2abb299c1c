"""The user's code as statements, with a notebook's cells as one program."""

import ast
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from knowable.execution.watch.sites import Site, Stack, UserCode
from knowable.tables.words import tokens

Function = ast.FunctionDef | ast.AsyncFunctionDef
Loop = ast.For | ast.While


@dataclass(eq=False)
class Statement:
    node: ast.stmt
    file: str
    scope: "Scope"
    loop: int | None
    """Where in the scope the outermost loop around it starts."""

    @cached_property
    def own_nodes(self) -> list[ast.AST]:
        """Its expressions. Those of the statements inside it are theirs."""
        parts = [part for part in ast.iter_child_nodes(self.node) if not _is_block(part)]
        return [node for part in parts for node in ast.walk(part)]

    @cached_property
    def words(self) -> set[str]:
        """Every name, attribute and string in it."""
        return {word for node in self.own_nodes if (word := word_of(node))}

    @cached_property
    def variable_words(self) -> set[str]:
        """The words in the names of its variables and in its strings, but not of what it calls."""
        called = {id(node.func) for node in self.own_nodes if isinstance(node, ast.Call)}
        names = (word_of(node) for node in self.own_nodes if id(node) not in called)
        return {word for name in names if name for word in tokens(name)}

    def mentions(self, *pieces: str) -> bool:
        return any(piece in word.lower() for word in self.words for piece in pieces)

    @property
    def site(self) -> Site:
        return Site(self.file, self.node.lineno, (0, 0))


@dataclass(eq=False)
class Scope:
    function: Function | None
    statements: list[Statement] = field(default_factory=list)

    @cached_property
    def locals(self) -> set[str]:
        nodes = [node for statement in self.statements for node in statement.own_nodes]
        stored = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        outer = (s.node for s in self.statements if isinstance(s.node, ast.Global | ast.Nonlocal))
        return stored - {name for node in outer for name in node.names}


def word_of(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _is_block(node: ast.AST) -> bool:
    return isinstance(node, ast.stmt | ast.ExceptHandler | ast.match_case)


class Syntax:
    def __init__(self, code: UserCode) -> None:
        self.statements: list[Statement] = []
        self.functions: dict[str, Scope] = {}
        self._by_site: dict[Site, tuple[Statement, ast.AST | None] | None] = {}
        notebook = Scope(None)
        for file in sorted(code.texts, key=lambda file: code.cells.get(file, 0)):
            with warnings.catch_warnings(action="ignore"):
                try:
                    tree = ast.parse(code.texts[file])
                except SyntaxError:  # A cell that failed, and so made no call.
                    continue
            self._add(tree, file, notebook if file in code.cells else Scope(None), None)

    def _add(self, block: ast.AST, file: str, scope: Scope, loop: int | None) -> None:
        for node in filter(_is_block, ast.iter_child_nodes(block)):
            if isinstance(node, Function):
                self.functions[node.name] = Scope(node)
                self._add(node, file, self.functions[node.name], None)
                continue
            inner = len(scope.statements) if loop is None and isinstance(node, Loop) else loop
            if isinstance(node, ast.stmt):
                scope.statements.append(Statement(node, file, scope, inner))
                self.statements.append(scope.statements[-1])
            self._add(node, file, scope, inner)

    def at(self, site: Site) -> tuple[Statement, ast.AST | None] | None:
        """The statement that made a call, and the call's own expression."""
        if site not in self._by_site:
            self._by_site[site] = next(self._candidates(site), None)
        return self._by_site[site]

    def statements_at(self, stack: Stack) -> list[Statement]:
        """The statements that made a stack's calls, innermost first."""
        return [found[0] for site in stack if (found := self.at(site))]

    def _candidates(self, site: Site) -> Iterator[tuple[Statement, ast.AST | None]]:
        in_file = [statement for statement in self.statements if statement.file == site.file]
        for statement in in_file:
            for node in statement.own_nodes:
                end = getattr(node, "end_lineno", 0), getattr(node, "end_col_offset", 0)
                if end == site.end and isinstance(node, ast.Call):
                    yield statement, node
        yield from ((one, None) for one in in_file if one.node.lineno == site.line)

    def mentions(self, word: str) -> bool:
        return any(word in statement.words for statement in self.statements)

    def imports(self) -> dict[str, Site]:
        """Each package that the code imports, and where it first does."""
        found: dict[str, Site] = {}
        for statement in self.statements:
            node, names = statement.node, []
            if isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names = [node.module]
            for name in names:
                found.setdefault(name.partition(".")[0], statement.site)
        return found
