"""Follows a prediction or a score through the code, to where it is compared or a winner is picked.

A `max` over scores calls no library, and neither does `(predicted == y).mean()`. So the value that an
observed call returned is followed by name, from its statement outwards along the stack.
"""

import ast
import re
from dataclasses import dataclass, replace
from enum import IntEnum

from knowable.execution.watch.reading.syntax import Scope, Statement, Syntax, word_of
from knowable.execution.watch.sites import Site, Stack
from knowable.tables.words import word_set

_PICKS_A_PLACE = word_set("argmax argmin idxmax idxmin nanargmax nanargmin arg_max arg_min")
_PICKS_A_VALUE = {"max", "min", "amax", "amin", "nanmax", "nanmin"}
_SORTS = {"sorted", "sort", "sort_values", "argsort", "nlargest", "nsmallest"}
_OPTIMISES = {"optimize", "fmin", "maximize", "brute", "differential_evolution", "minimize_scalar"}
_STORES = {"append", "extend", "add", "update", "insert", "setdefault"}
_DROPS = {"len", "range", "str", "print", "format", "type", "isinstance", "keys"}
_SHOWS = {"print", "display", "info", "write", "echo"}
_DRAWS = {"plt", "pyplot", "ax", "axes", "axs", "fig", "sns"}
_MEASURES = re.compile(
    "loss|score|error|accura|auc|metric|ms[el]|mae|mape|corrcoef|pearsonr|spearmanr"
)
# Functions that call functions are followed so far down. Deeper ones are rare, and may recurse.
_DEEPEST = 3


class Stage(IntEnum):
    PREDICTION = 1
    SCORE = 2
    RANKED = 3


@dataclass(frozen=True)
class Held:
    """What a variable holds of the value that is followed."""

    stage: Stage
    keys: frozenset[str | int] | None = None
    """The keys or positions under which it lies, if the variable holds other things too."""

    def under(self, key: str | int) -> "Held":
        return replace(self, keys=frozenset([key]) if self.keys is None else self.keys)


@dataclass
class Fate:
    """What the code goes on to do with the value that is followed."""

    scored_at: Site | None = None
    """Where a prediction is compared with something."""
    picked_at: Site | None = None
    """Where a winner is picked by its score."""


def follow(syntax: Syntax, stack: Stack, stage: Stage) -> Fate:
    fate = Fate()
    names: dict[str, Held] = {}
    value: Held | None = Held(stage)
    done = None
    for site in stack:
        if not (found := syntax.at(site)):
            break
        statement, call = found
        if statement is done:  # A comprehension or a lambda has a frame of its own.
            continue
        done, scope = statement, statement.scope
        walk = _Walk(syntax, fate, names, call if value else None, value)
        value = walk.run(scope, scope.statements.index(statement), statement.loop)
        names = {name: held for name, held in names.items() if name not in scope.locals}
        if fate.picked_at or not scope.function:
            break
    return fate


def _merged(values: list[Held | None]) -> Held | None:
    present = [held for held in values if held]
    if not present:
        return None
    keys = [held.keys for held in present if held.keys is not None]
    together = frozenset().union(*keys) if len(keys) == len(present) else None
    return Held(max(held.stage for held in present), together)


def _optimises(name: str | None) -> bool:
    return bool(name and (name in _OPTIMISES or name.endswith("minimize")))


def _name_of(node: ast.AST) -> str | None:
    """The variable that `a`, `a[0]` or `self.a` belongs to."""
    if isinstance(node, ast.Attribute) and word_of(node.value) == "self":
        return f"self.{node.attr}"
    if isinstance(node, ast.Subscript | ast.Attribute | ast.Starred):
        return _name_of(node.value)
    if isinstance(node, ast.Call):
        return _name_of(node.func)
    return node.id if isinstance(node, ast.Name) else None


def _key_of(node: ast.AST) -> str | int | None:
    if isinstance(node, ast.UnaryOp):
        return -1 if _key_of(node.operand) == 1 else None
    if isinstance(node, ast.Tuple):
        return next((key for key in map(_key_of, node.elts[::-1]) if key is not None), None)
    if isinstance(node, ast.Constant) and isinstance(node.value, str | int):
        return node.value
    return None


class _Walk:
    def __init__(
        self,
        syntax: Syntax,
        fate: Fate,
        names: dict[str, Held],
        seed: ast.AST | None,
        value: Held | None,
    ) -> None:
        """`seed` is the call that gives the followed `value`. `names` is updated in place."""
        self.syntax, self.fate, self.names, self.seed, self.value = syntax, fate, names, seed, value
        self.depth = 0
        self.statement: Statement

    def run(self, scope: Scope, start: int, loop: int | None = None) -> Held | None:
        """Go through the statements from `start`, and give what the scope returns."""
        statements, returned = scope.statements[start:], []
        if loop is not None:
            # What one turn of a loop stores, the next may read.
            inside = [one for one in statements if one.loop == loop]
            statements = inside + scope.statements[loop:]
        for self.statement in statements:
            if self.fate.picked_at:
                break
            returned.append(self.step(self.statement.node))
        return _merged(returned)

    def step(self, node: ast.stmt) -> Held | None:
        match node:
            case ast.Return(value) | ast.Expr(ast.Yield(value)) if value:
                return self.held(value)
            case ast.Assign(targets, value):
                held = self.held(value)
                for target in targets:
                    self.assign(target, held)
            case ast.AnnAssign(target, _, value) if value:
                self.assign(target, self.held(value))
            case ast.AugAssign(target, _, value):
                self.store(target, self.held(value))
            case ast.For(target, values):
                self.assign_each(target, values)
            case ast.If(test):
                self.held(test)
                self.running_best(node)
            case ast.Expr(value):
                self.held(value)
        return None

    def assign(self, target: ast.AST, held: Held | None) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            by_place = held and held.keys and all(isinstance(key, int) for key in held.keys)
            for place, part in enumerate(target.elts):
                if held and held.keys and by_place:
                    self.assign(part, Held(held.stage) if place in held.keys else None)
                else:
                    self.assign(part, held)
        elif isinstance(target, ast.Name) and held:
            self.names[target.id] = held
        elif isinstance(target, ast.Name):
            self.names.pop(target.id, None)
        else:
            key = _key_of(target.slice) if isinstance(target, ast.Subscript) else None
            self.store(target, held and (held.under(key) if isinstance(key, str) else held))

    def assign_each(self, target: ast.AST, values: ast.expr) -> None:
        """The variables of a loop. Of a pair from `items`, `enumerate` or `zip`, only some hold it."""
        name = word_of(values.func) if isinstance(values, ast.Call) else None
        if isinstance(values, ast.Call) and isinstance(target, ast.Tuple):
            parts = [self.held(argument) for argument in values.args]
            if name in ("items", "enumerate", "iterrows"):
                parts = [None, self.held(values)]
            if name in ("items", "enumerate", "iterrows", "zip") and len(parts) == len(target.elts):
                for part, held in zip(target.elts, parts, strict=True):
                    self.assign(part, held)
                return
        self.assign(target, self.held(values))

    def store(self, container: ast.AST, held: Held | None) -> None:
        if held and (name := _name_of(container)):
            self.names[name] = _merged([held, self.names.get(name)]) or held

    def running_best(self, node: ast.If) -> None:
        """`if score > best: best = score`."""
        assigned = {
            _name_of(target)
            for inner in ast.walk(node)
            if isinstance(inner, ast.Assign)
            for whole in inner.targets
            for target in getattr(whole, "elts", [whole])
        }
        for test in ast.walk(node.test):
            if isinstance(test, ast.Compare) and isinstance(
                test.ops[0], ast.Gt | ast.GtE | ast.Lt | ast.LtE
            ):
                sides = [test.left, test.comparators[0]]
                for ours, other in (sides, sides[::-1]):
                    names = {_name_of(part) for part in ast.walk(other)} - {None}
                    if self.is_score(self.held(ours)) and names & assigned:
                        self.pick()

    def is_score(self, held: Held | None) -> bool:
        return bool(held and held.stage >= Stage.SCORE and held.keys is None)

    def pick(self) -> None:
        node = self.statement.node
        is_drawn = (
            isinstance(node, ast.Expr) and word_of(getattr(node.value, "func", node)) not in _SHOWS
        )
        if not (is_drawn and _name_of(getattr(node, "value", node)) in _DRAWS):
            self.fate.picked_at = self.fate.picked_at or self.statement.site

    def held(self, node: ast.AST) -> Held | None:
        if node is self.seed:
            name = word_of(node.func) if isinstance(node, ast.Call) else None
            if _optimises(name) and self.is_score(self.value):
                self.pick()
            return self.value
        match node:
            case ast.Name(name):
                return self.names.get(name)
            case ast.Attribute(ast.Name("self"), name):
                return self.names.get(f"self.{name}")
            case ast.Attribute(whole, name):
                held = self.held(whole)
                if name in ("shape", "size", "dtype", "columns"):
                    return None
                return Held(held.stage) if held and held.keys and name in held.keys else held
            case ast.Subscript(whole, part):
                return self.item(self.held(whole), part)
            case ast.Tuple(parts) | ast.List(parts):
                every = [self.held(part) for part in parts]
                if isinstance(node, ast.List) and (len(parts) == 1 or all(every)):
                    return _merged(every)
                return _merged([held and held.under(at) for at, held in enumerate(every)])
            case ast.Dict(keys, parts):
                named = zip(
                    (_key_of(key) if key else None for key in keys),
                    map(self.held, parts),
                    strict=True,
                )
                return _merged([held.under(key) if held and key else held for key, held in named])
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                before = dict(self.names)
                for loop in node.generators:
                    self.assign_each(loop.target, loop.iter)
                held = self.held(node.value if isinstance(node, ast.DictComp) else node.elt)
                self.names.clear()
                self.names.update(before)
                return held
            case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]) | ast.BinOp(
                left, ast.Sub(), right
            ):
                return self.compared(left, right)
            case ast.Call():
                return self.called(node)
            case ast.JoinedStr(parts):
                for part in parts:
                    self.held(part)
                return None
        return _merged([self.held(part) for part in ast.iter_child_nodes(node)])

    def item(self, whole: Held | None, part: ast.expr) -> Held | None:
        key = _key_of(part)
        index = self.held(part)
        if key in (0, -1) and whole and whole.stage is Stage.RANKED:
            self.pick()
        if not whole:
            # The place of the best of a sorted list picks from another list.
            return index if index and index.stage is Stage.RANKED else None
        if whole.keys is None or key is None:
            return whole
        if key in whole.keys:
            return Held(whole.stage)
        return (
            None if isinstance(key, str) and any(isinstance(k, str) for k in whole.keys) else whole
        )

    def compared(self, left: ast.expr, right: ast.expr) -> Held | None:
        held = [self.held(left), self.held(right)]
        # Another column of the frame in which the predictions were put.
        if any(one and one.keys is None for one in held):
            held = [one if one and one.keys is None else None for one in held]
        merged, other = _merged(held), right if held[0] else left
        is_prediction = merged and merged.stage is Stage.PREDICTION and merged.keys is None
        if is_prediction and not all(held) and not isinstance(other, ast.Constant):
            self.fate.scored_at = self.fate.scored_at or self.statement.site
            return Held(Stage.SCORE)
        return merged

    def called(self, node: ast.Call) -> Held | None:
        name = word_of(node.func)
        receiver = self.held(node.func.value) if isinstance(node.func, ast.Attribute) else None
        given = [self.held(argument) for argument in node.args]
        keywords = {one.arg: self.held(one.value) for one in node.keywords if one.arg != "key"}
        if name in _STORES and isinstance(node.func, ast.Attribute):
            if given:
                self.store(node.func.value, given[-1])
            return _merged([receiver, *given])
        if name in ("dict", "assign"):
            keywords = {key: held and held.under(key or "") for key, held in keywords.items()}
        held = _merged([receiver, *given, *keywords.values()])
        if _optimises(name) and self.is_score(held):
            self.pick()
        if name in _PICKS_A_PLACE | _PICKS_A_VALUE | _SORTS:
            return self.ordered(node, name, held)
        if not held or name in _DROPS:
            return None
        is_a_measure = name and _MEASURES.search(name.lower()) and len(node.args) >= 2
        if is_a_measure and held == Held(Stage.PREDICTION) and not all(given):
            self.fate.scored_at = self.fate.scored_at or self.statement.site
            return Held(Stage.SCORE)
        if name in self.syntax.functions and self.depth < _DEEPEST and not receiver:
            return self.inside(self.syntax.functions[name], given, keywords)
        labels = next((one.value for one in node.keywords if one.arg == "columns"), None)
        if isinstance(labels, ast.List) and held.keys:
            columns = (_key_of(one) for at, one in enumerate(labels.elts) if at in held.keys)
            return Held(held.stage, frozenset(filter(None, columns)))
        if name == "get" and node.args:
            return self.item(receiver, node.args[0])
        if (
            name == "head"
            and held.stage is Stage.RANKED
            and node.args
            and _key_of(node.args[0]) == 1
        ):
            self.pick()
        return held

    def ordered(self, node: ast.Call, name: str, held: Held | None) -> Held | None:
        """A call that sorts or picks, which counts only if it goes by the score."""
        key = next((one.value for one in node.keywords if one.arg == "key"), None)
        by = held
        if isinstance(key, ast.Lambda) and key.args.args:
            self.assign(parameter := ast.Name(key.args.args[0].arg), held)
            by = self.held(key.body)
            self.assign(parameter, None)
            if by and by.keys is None and held is None:
                held = by
        elif isinstance(key, ast.Call) and key.args:
            by = self.item(held, key.args[0])
        elif key:
            by = self.held(key)
        elif held and held.keys:
            named = {
                _key_of(part) for given in (*node.args, *node.keywords) for part in ast.walk(given)
            }
            by_first = 0 in held.keys and name in ("max", "min", "sorted", "sort")
            by = Held(held.stage) if by_first or held.keys & named else None
        if not self.is_score(by):
            return held if name in _SORTS or (held and held.stage is Stage.PREDICTION) else None
        if name in _SORTS:
            ranked = Held(Stage.RANKED, held.keys if held else None)
            if isinstance(node.func, ast.Attribute) and isinstance(self.statement.node, ast.Expr):
                self.store(node.func.value, ranked)
            return ranked
        if name in _PICKS_A_PLACE or key or self.takes_the_best():
            self.pick()
        return None

    def takes_the_best(self) -> bool:
        """Whether a plain `max` or `min` gives a winner, and not a range or the limit of an axis."""
        statement = self.statement
        if {"max", "min"} <= statement.words:
            return False
        is_compared = any(isinstance(node, ast.Eq) for node in statement.own_nodes)
        return is_compared or statement.mentions("best", "optim", "index", "highest", "maximum")

    def inside(
        self, scope: Scope, given: list[Held | None], keywords: dict[str | None, Held | None]
    ) -> Held | None:
        assert scope.function
        parameters = [one.arg for one in scope.function.args.args if one.arg != "self"]
        passed = dict(zip(parameters, given, strict=False)) | keywords
        names = {name: held for name, held in passed.items() if name and held}
        walk = _Walk(self.syntax, self.fate, names, None, None)
        walk.depth = self.depth + 1
        was_scored = self.fate.scored_at
        returned = walk.run(scope, 0)
        if self.fate.scored_at and not was_scored:
            # The line that a reader looks for is the call, and not the inside of the function.
            self.fate.scored_at = self.statement.site
        return returned
