"""How a function becomes a check, and how checks are found, chosen and run."""

import inspect
import pkgutil
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from typing import Literal, TypedDict, TypeVar, Unpack, get_args

from knowable.checks.contract import enforce
from knowable.checks.outside import taken_in
from knowable.errors import CheckError, InputError, suggest
from knowable.findings import Changes, Extras, Finding, Text, Verdict
from knowable.findings.topics import Leakage, Question
from knowable.grouping import Grouping
from knowable.study import Study
from knowable.tables import Data

OWN_FAMILIES = ("training", "grain", "timing", "outcome", "columns", "splits", "concepts", "code")
"""The folders of this package, in the order in which their checks run."""

CheckFunction = Callable[[Data], Iterable[Finding | Extras]]
Decorated = TypeVar("Decorated", bound=CheckFunction)


@dataclass(frozen=True)
class Need:
    """Something without which a check is skipped, such as a declaration in the study."""

    declaration: str
    """Completes the sentence "Needs ..."."""
    met: Callable[[Data], object]
    """Returns something true if the data has it."""


@dataclass(frozen=True)
class Passes:
    """How often a check reads each source's identifiers and times, at most, to report a fault."""

    count: int
    """Beyond `Data.scan`, which the checks share."""
    needing: str | None = None
    """The key of a column that is read with them. A source without it is not read."""
    labelled_by: str | None = None
    """The key of a column that is read with them, if the source has it."""
    role: Literal["used", "history"] | None = None
    """Set if only such sources are read."""
    whole_rows: bool = False
    for_each_label: bool = False
    """Whether the passes are taken again for each of several targets."""


class Traits(TypedDict, total=False):
    """What a check may tell the rest of knowable, so that nothing else needs to know its name."""

    leakage: Leakage | tuple[Leakage, ...]
    """The kinds under which the write-up shows its findings."""
    answers: Question
    """A further question of the write-up that its findings answer."""
    precedence: int
    """Where several checks see one cause, the lowest comes first, as the one that explains most."""
    judges_features: bool
    """Whether the `columns` of its findings are features, whose fault goes when they do."""
    statistical: bool
    """Whether an honest column can give its sign too, so that a model's `before` makes that a note."""
    queries: Callable[[Data], Iterable[tuple[str, str]]]
    """For `knowable sql`: each query from which it takes its counts, with a title."""
    passes: Passes
    """For the estimate of a warehouse's bill: what it reads of the sources."""
    keeps_whole: Callable[[Data], Iterable[Grouping | Text]]
    """For a new split: the sets of rows that it would object to parting, and any notes."""
    fitted_on_training: Callable[[Data], Changes]
    """For a new split: what was rightly made from the old training rows, and would now leak."""
    searches_long: bool
    """Whether it may run on a second thread, beside the others. It must not use the column screens."""
    needs_used_records: bool
    """Whether what it finds in a source would go unseen, and yet remain, if that became a `history`."""
    excused_in_price: Callable[[Study], bool]
    """Whether the price already allows for what it may find in the price's own folds."""
    mended_by_censoring: bool
    """Whether its fault is gone once the price has censored the training rows at each cut-off."""


@dataclass(frozen=True, eq=False)
class Check:
    name: str
    family: str
    needs: tuple[Need, ...]
    proves: bool
    traits: Traits
    function: CheckFunction

    @property
    def explanation(self) -> str:
        return inspect.getdoc(self.function) or self.name

    @property
    def summary(self) -> str:
        return self.explanation.partition("\n")[0]

    @property
    def topics(self) -> tuple[Leakage | Question, ...]:
        leakage, answers = self.traits.get("leakage", ()), self.traits.get("answers")
        kinds = (leakage,) if isinstance(leakage, str) else leakage
        return (*kinds, answers) if answers else kinds

    def run(self, data: Data) -> tuple[list[Finding], list[Extras]]:
        try:
            lacking = [need for need in self.needs if not need.met(data)]
            results: Sequence[Finding | Extras]
            if lacking:
                results = [skipped(*lacking)]
            elif _is_ours(self.function):
                results = list(self.function(data))
            else:
                results = taken_in(self.function(data), data)
        except InputError:
            raise
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"
            raise CheckError(f"{self.name} failed, so there is no verdict. {reason}") from error
        found = [result for result in results if not isinstance(result, Extras)]
        findings = [
            replace(finding, check=self.name, about=self.summary, topics=self.topics)
            for finding in enforce(self.name, found, proves=self.proves)
        ]
        return findings, [result for result in results if isinstance(result, Extras)]


_registered: dict[str, Check] = {}


def check(
    name: str, *needs: Need, family: str = "custom", proves: bool = True, **traits: Unpack[Traits]
) -> Callable[[Decorated], Decorated]:
    """Make a function a check, which every later audit runs.

    The function takes a `Data` and yields at least one `Finding`. Its docstring is what
    `knowable explain` shows, and the first line of it heads each finding on the page.

    Args:
        name: What selects, waives and explains it: lower-case words with hyphens between them.
        needs: What it is skipped without.
        family: One of knowable's, or a name of your own.
        proves: False if its evidence is statistical, and so at most a suspect.
        traits: What else it tells of itself, such as its kind of `leakage`.

    Example, on the files that `demo` writes:
        >>> @knowable.check("named-features")
        ... def named_features(data):
        ...     "A feature has no name, so nobody can say when it is known."
        ...     names = [column.name for column in data.examples.features]
        ...     blank = sum(name.startswith("Unnamed") for name in names)
        ...     says = knowable.Text("{n:feature} with no name.", n=blank)
        ...     verdict = knowable.Verdict.SUSPECT if blank else knowable.Verdict.CLEAR
        ...     yield knowable.Finding(verdict, says, counts={"compared": len(names)})
        >>> knowable.audit("knowable-demo/leaky.toml", only="named-features")["named-features"]
        <clear named-features: 0 features with no name.>
    """
    for word in (name, family):
        if not (isinstance(word, str) and re.fullmatch(r"[a-z0-9]+([-_][a-z0-9]+)*", word)):
            raise InputError(f'Name a check or a family like @check("my-check"), not {word!r}.')

    def register(function: Decorated) -> Decorated:
        if not _is_ours(function):
            _import_own_checks()
        new = Check(name, family, needs, proves, traits, function)
        _refuse_clashes(new)
        _registered[name] = new
        return function

    return register


def _is_ours(function: CheckFunction) -> bool:
    return function.__module__.startswith(f"{__package__}.")


def _refuse_clashes(new: Check) -> None:
    known = _registered.get(new.name)
    # A notebook's cell that is run again defines its check again, and that is no clash.
    if known and _home(known) != _home(new):
        raise InputError(f"There is already a check {new.name!r}: {_home(known)}.")
    in_use = {*OWN_FAMILIES, new.family, *(one.family for one in _registered.values())}
    if new.name in in_use or new.family in _registered:
        raise InputError(f"The check {new.name!r}: a check and a family cannot share a name.")
    topics = [*get_args(Leakage), *get_args(Question)]
    for given, valid in ((new.traits, Traits.__annotations__), (new.topics, topics)):
        if unknown := next((word for word in given if word not in valid), None):
            raise InputError(
                f"The check {new.name!r} has no {unknown!r}. {suggest(unknown, valid)}"
            )


def _home(check: Check) -> str:
    return f"{check.function.__module__}.{check.function.__qualname__}"


def skipped(*lacking: Need, source: str | None = None) -> Finding:
    declarations = " and ".join(need.declaration for need in lacking)
    says = Text("Needs {declarations}.", declarations=declarations)
    return Finding(Verdict.SKIPPED, says, source=source, unlocked_by=lacking[0].declaration)


@cache
def _import_own_checks() -> None:
    for family in OWN_FAMILIES:
        package = import_module(f"{__package__}.{family}")
        for module in pkgutil.iter_modules(package.__path__):
            if not module.name.startswith("_"):
                import_module(f"{package.__name__}.{module.name}")


@cache
def _import_installed_checks() -> None:
    """An audit without a check that the user has installed would pass for one with it."""
    for entry in entry_points(group="knowable.checks"):
        place = f"The entry point {entry.name} = {entry.value!r} of knowable.checks"
        try:
            loaded = entry.load()
        except Exception as error:
            raise CheckError(f"{place} failed. {type(error).__name__}: {error}") from error
        functions = [one.function for one in _registered.values()]
        if not inspect.ismodule(loaded) and loaded not in functions:
            raise CheckError(f"{place} is neither a module nor a function under @knowable.check.")


def families() -> list[str]:
    return list(dict.fromkeys(one.family for one in all_checks().values()))


def all_checks() -> dict[str, Check]:
    """By family, with those of other packages last, and then by name."""
    _import_own_checks()
    _import_installed_checks()
    order = [*OWN_FAMILIES, *sorted(one.family for one in _registered.values())]
    checks = sorted(_registered.values(), key=lambda one: (order.index(one.family), one.name))
    return {one.name: one for one in checks}


def by_precedence(checks: Iterable[Check]) -> list[Check]:
    """Those that declare none keep their order, and come first."""
    return sorted(checks, key=lambda one: one.traits.get("precedence", 0))


def select_checks(names: Collection[str]) -> list[Check]:
    """The checks that `names` give, each the name of a check or of a family."""
    checks = all_checks()
    valid = [*families(), *checks]
    for name in names:
        if name not in valid:
            raise InputError(f"There is no check {name!r}. {suggest(name, valid)}")
    return [one for one in checks.values() if one.name in names or one.family in names]
