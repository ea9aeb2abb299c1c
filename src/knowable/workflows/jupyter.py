"""`%load_ext knowable` watches a notebook from there on, and `%knowable` shows the report."""

from typing import Any

from knowable.errors import InputError
from knowable.workflows.watch import Watch, watch

_watches: list[Watch] = []


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext knowable` calls."""
    from knowable.execution.watch.hooks import calls

    def knowable(line: str) -> Any:
        """Show what was found since the watch began.

        `%knowable restart` forgets all that. `%knowable restart price` also keeps what a price needs.
        """
        words = line.split()
        if not _watches:
            return None
        if words in (["restart"], ["restart", "price"]):
            unload_ipython_extension(shell)
            _start(price="price" in words)
            return None
        if words:
            raise InputError("Write %knowable, %knowable restart or %knowable restart price.")
        return _watches[0].report

    shell.register_magic_function(knowable)
    # Under `knowable watch`, the notebook is being watched already.
    if not calls.active:
        _start(price=False)


def _start(*, price: bool) -> None:
    _watches.append(watch(price=price).__enter__())


def unload_ipython_extension(shell: Any) -> None:
    """What `%unload_ext knowable` calls."""
    while _watches:
        _watches.pop().__exit__()
