"""The repair of a split that goes against a date which nobody declared."""

from knowable.findings.repairs import Changes, Repair
from knowable.findings.values import Text


class DeclareTime(Repair):
    """The named column, or with none the frame's index, is to be declared as the examples' time.

    The study is then read again with that time, and its split is judged and mended like any other.
    """

    remedy = "Declare the time, and split again with knowable split."

    def changes(self) -> Changes:
        """No feature and no row changes."""
        return Changes(obstacle=Text("Declare the time first."))
