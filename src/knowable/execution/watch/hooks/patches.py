"""Changes to libraries that are made when the script imports them, and undone afterwards."""

import sys
from collections.abc import Callable, Iterable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from knowable.execution.watch.hooks.calls import Handler, Observed, observed_method

_ABSENT = object()


class Patches(MetaPathFinder):
    def __init__(self) -> None:
        self._waiting: dict[str, list[Callable[[Any, Patches], None]]] = {}
        self._undo: list[tuple[Any, str, Any]] = []
        self._renamed: list[tuple[dict[str, Any], str, Observed]] = []
        self._wrappers: dict[int, Observed] = {}
        sys.meta_path.insert(0, self)

    def on_import(self, module: str, patch: Callable[[Any, "Patches"], None]) -> None:
        """So that no library is imported for our sake, and none is a dependency."""
        if module in sys.modules:
            patch(sys.modules[module], self)
        else:
            self._waiting.setdefault(module, []).append(patch)

    def set(self, owner: Any, name: str, value: Any) -> None:
        self._undo.append((owner, name, vars(owner).get(name, _ABSENT)))
        setattr(owner, name, value)

    def functions(self, module: ModuleType, names: Iterable[str], handler: Handler) -> None:
        for name in names:
            if callable(function := getattr(module, name, None)):
                wrapper = Observed(handler, function, name, module.__name__)
                self._wrappers[id(function)] = wrapper
                self.set(module, name, wrapper)

    def methods(self, owner: type, names: Iterable[str], handler: Handler) -> None:
        for name in names:
            if callable(method := getattr(owner, name, None)):
                self.set(owner, name, observed_method(handler, method))

    def rename(self, namespaces: Iterable[dict[str, Any]]) -> None:
        """Reach the names that `from ... import` took before the watch began."""
        for namespace in namespaces:
            for name, value in list(namespace.items()):
                if wrapper := self._wrappers.get(id(value)):
                    namespace[name] = wrapper
                    self._renamed.append((namespace, name, wrapper))

    def undo(self) -> None:
        sys.meta_path.remove(self)
        for owner, name, before in reversed(self._undo):
            if before is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, before)
        for namespace, name, wrapper in self._renamed:
            if namespace.get(name) is wrapper:
                namespace[name] = wrapper.__wrapped__

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._waiting:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later)
        if (spec := next(filter(None, specs), None)) and spec.loader:
            spec.loader = _PatchingLoader(spec.loader, lambda: self._imported(name))
        return spec

    def _imported(self, name: str) -> None:
        for patch in self._waiting.pop(name, ()):
            patch(sys.modules[name], self)


class _PatchingLoader(Loader):
    def __init__(self, loader: Loader, afterwards: Callable[[], None]) -> None:
        self._loader, self._afterwards = loader, afterwards

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._afterwards()
