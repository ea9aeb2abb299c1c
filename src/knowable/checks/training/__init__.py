"""What watched training code did with its held-out rows.

`knowable.execution.watch` observes the code, and these checks judge what it saw. That needs numpy,
which is slow to import, so each check imports its `findings` module only when it runs.
"""

from knowable.checks.registry import Need

WATCHED = Need("training code (knowable watch)", lambda data: data.watched)
