"""Takes the accents off letters, in SQL that every engine runs."""

import unicodedata
from functools import cache
from itertools import chain

from knowable.engines import literal

# The Unicode blocks that hold the accented letters of Latin scripts, Vietnamese among them, and Greek.
_BLOCKS = (range(0xE0, 0x1B1), range(0x219, 0x21C), range(0x1EA1, 0x1EFA), range(0x3AC, 0x3CF))
# Unicode does not part these into a letter and an accent.
_STROKED = {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i"}
# An accent may also follow its letter as a character of its own.
_COMBINING = "".join(map(chr, range(0x300, 0x329)))
_LIGATURES = {"ß": "ss", "æ": "ae", "œ": "oe"}


def without_accents(text: str) -> str:
    """`text` is SQL for a text in lower case."""
    accented, plain = _letters()
    unaccented = f"translate({text}, {literal(accented + _COMBINING)}, {literal(plain)})"
    for ligature, letters in _LIGATURES.items():
        unaccented = f"replace({unaccented}, {literal(ligature)}, {literal(letters)})"
    return unaccented


@cache
def _letters() -> tuple[str, str]:
    """The accented letters, and the plain one for each."""
    letters = filter(str.islower, map(chr, chain(*_BLOCKS)))
    bases = {letter: unicodedata.normalize("NFD", letter)[0] for letter in letters} | _STROKED
    accented = [letter for letter, base in bases.items() if letter != base]
    return "".join(accented), "".join(bases[letter] for letter in accented)
