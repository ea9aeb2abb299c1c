"""How a function becomes a check, and how checks are chosen and run."""

import inspect
import pkgutil
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module

from knowable.checks.contract import enforce
from knowable.errors import CheckError, InputError, suggest
from knowable.findings import Finding, Text, Verdict
from knowable.tables import Data

FAMILIES = ("grain", "timing", "outcome", "columns", "splits", "concepts", "code")

CheckFunction = Callable[[Data], Iterable[Finding]]


@dataclass(frozen=True)
class Need:
    """A declaration without which a check is skipped."""

    declaration: str
    met: Callable[[Data], object]


@dataclass(frozen=True)
class Check:
    name: str
    needs: tuple[Need, ...]
    proves: bool
    """False for a check whose evidence is statistical, and so at most a suspect."""
    function: CheckFunction

    @property
    def family(self) -> str:
        return self.function.__module__.split(".")[-2]

    @property
    def explanation(self) -> str:
        return inspect.getdoc(self.function) or ""

    @property
    def summary(self) -> str:
        return self.explanation.partition("\n")[0]

    def run(self, data: Data) -> list[Finding]:
        try:
            lacking = [need for need in self.needs if not need.met(data)]
            findings = [skipped(*lacking)] if lacking else list(self.function(data))
        except InputError:
            raise
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"
            raise CheckError(f"{self.name} failed, so there is no verdict. {reason}") from error
        return [
            replace(finding, check=self.name, about=self.summary)
            for finding in enforce(self.name, findings, proves=self.proves)
        ]


_registered: dict[str, Check] = {}


def check(name: str, *needs: Need, proves: bool = True) -> Callable[[CheckFunction], CheckFunction]:
    """Register a check. Its docstring is what `knowable explain` and the manual show."""

    def register(function: CheckFunction) -> CheckFunction:
        _registered[name] = Check(name, needs, proves, function)
        return function

    return register


def skipped(*lacking: Need, source: str | None = None) -> Finding:
    declarations = " and ".join(need.declaration for need in lacking)
    says = Text("Needs {declarations}.", declarations=declarations)
    return Finding(Verdict.SKIPPED, says, source=source, unlocked_by=lacking[0].declaration)


@cache
def all_checks() -> dict[str, Check]:
    for family in FAMILIES:
        package = import_module(f"knowable.checks.{family}")
        for module in pkgutil.iter_modules(package.__path__):
            if not module.name.startswith("_"):
                import_module(f"{package.__name__}.{module.name}")
    order = sorted(_registered.values(), key=lambda one: (FAMILIES.index(one.family), one.name))
    return {one.name: one for one in order}


def select_checks(names: Collection[str]) -> list[Check]:
    """The checks that `names` give, each the name of a check or of a family."""
    checks = all_checks()
    for name in names:
        if name not in checks and name not in FAMILIES:
            raise InputError(f"There is no check {name!r}. {suggest(name, [*FAMILIES, *checks])}")
    return [one for one in checks.values() if one.name in names or one.family in names]
