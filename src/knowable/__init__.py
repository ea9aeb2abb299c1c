"""Tell whether a predictive study's score can be believed. Start with `audit`."""

from typing import Any

import lazy_loader

# Each name in __init__.pyi is imported on first use, so that `knowable --help` waits for no engine.
_import_on_first_use, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        from importlib.metadata import version

        return version("knowable")
    return _import_on_first_use(name)
