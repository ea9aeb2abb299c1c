"""Uses a second core, by measuring ahead of the checks what they are going to ask for.

The work is under `once`, so a check that asks meanwhile waits for the result. The second thread
keeps its errors to itself: the check then does that work again, and reports the error in its turn.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from importlib import import_module
from threading import Event

from knowable.progress import listening
from knowable.tables import Data

# Below this, the time goes to Python itself, which two threads cannot share. Above it, the engine uses
# every core anyway, and two searches at once would need too much memory.
_ROWS = range(5_000, 300_000)
# Two threads that import one library at the same time can be handed half of it. So the first thread
# imports these, and with them all that both will use, while the second only runs queries.
_MODELS = "knowable.stats.cross_validation"
_SEARCHES = (
    "knowable.grouping.near_copies.search",
    "knowable.grouping.swapped_pairs",
    "knowable.grouping.synthetic.search",
)


class _NoLongerWantedError(Exception):
    pass


def has_use_for_a_second_thread(data: Data) -> bool:
    is_local_table = data.engine.keeps_order and not data.sources.image_examples
    return is_local_table and data.examples.count in _ROWS and (os.cpu_count() or 1) > 1


@contextmanager
def measuring_ahead(data: Data, searches: Sequence[Callable[[], object]]) -> Iterator[None]:
    """While the block runs, read the features and then make `searches`, in their order."""
    from knowable.tables.in_memory import hold_features

    is_over = Event()

    def stop_if_over(_step: str) -> None:
        if is_over.is_set():
            raise _NoLongerWantedError

    def run(search: Callable[[], object]) -> None:
        # Long work announces its steps, and so can be ended after an error or Ctrl-C.
        with listening(stop_if_over):
            search()

    with ExitStack() as settings:
        pool = ThreadPoolExecutor(1)
        try:
            pool.submit(copy_context().run, run, lambda: hold_features(data))
            import_module(_MODELS)
            if searches:
                for module in _SEARCHES:
                    import_module(module)
            from knowable.stats.threads import one_thread

            settings.enter_context(one_thread())
            for search in searches:
                pool.submit(copy_context().run, run, search)
            yield
        finally:
            is_over.set()
            pool.shutdown(cancel_futures=True)
