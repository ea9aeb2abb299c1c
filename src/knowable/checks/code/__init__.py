"""Whether feature code stays the same when the unknowable is taken away.

`knowable.execution.probe` runs the code, and these checks word what it shows. It needs numpy, which
is slow to import, so each check imports its `findings` module only when it runs.
"""

from knowable.checks.registry import Need

CODE = Need("feature code (knowable probe)", lambda data: data.code)
