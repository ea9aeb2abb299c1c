"""Finds the subject in file names that have no word for it, such as `017_034` or `img12_rot90`."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from knowable.sources.images.layout import Names
from knowable.sources.images.namings import DATE, POSITION_WORDS
from knowable.tables.side_labels import is_side
from knowable.tables.words import word_set

# What tools append to the name of an altered copy. The first is Roboflow's.
_ALTERATION = re.compile(
    r"(?i)_(?:jpe?g|png|tiff?|bmp)\.rf\.[0-9a-f]+$|[ _-]+copy(?: \(\d+\))?$|^(?:copy of )+"
)
_ALTERED = word_set(
    "orig original flip flipped hflip vflip fliph flipv mirror mirrored zoom zoomed noise noisy "
    "blur blurred bright brightness contrast shift shifted shear rotate"
)
_TIME = r"(?:[01]\d|2[0-3])[._-]?[0-5]\d[._-]?[0-5]\d"
# A date, a time of day, a picture's size and UTKFace's ages are shared by strangers.
_NO_SUBJECT = re.compile(
    rf"(?i)(?<!\d){DATE}(?: at \d\d?\.\d\d\.\d\d(?:\s[ap]m)?|[ _T-]|$)"
    r"|\d+x\d+|\d+px|^\d{1,3}_[01]_[0-4]_(?=20\d{12})"
)
_EIGHT_DIGITS = re.compile(r"(?<![a-z0-9])(?:19|20)\d{6}(?![a-z0-9])")
_AFTER_A_DATE = re.compile(rf"(?<!\d)({DATE})[ _T-](\d\d[._-]?\d\d[._-]?\d\d)")
# A number this long identifies something, wherever it stands in a name.
LONG_NUMBER = re.compile(r"\D{0,3}\d{5,}|(?=.*\d)[0-9a-f]{8,}")
_HASH = r"(?:[0-9a-f]{8,}|(?=[0-9a-f]*\d[a-f]+\d)[0-9a-f]{6,})(?![a-z0-9])"
_WORD_AND_NUMBER = re.compile(rf"(?i){_HASH}|[^\W\d_]+\d*|\d+")
# A part of the names with fewer values than this is a kind of image.
_FEWEST_SUBJECTS = 4
# With fewer than this, it may be a hospital or a cohort, if the next part divides it further.
_SURELY_SUBJECTS = 20
_FURTHER_DIVIDED = 3
# The share of the images that must have another of their subject. Below it, names meet by accident.
_LEAST_REPEATED = 0.05
# Of record numbers, under two in five look like a time of day.
_LEAST_TIMES = 0.8
# Subjects come early in a name.
_MOST_PARTS = 8
_LEADING_AUG = re.compile(r"(?i)^(\D*?)(?<![a-z])aug(?:mented)?[ _-]?(\d+)(.*)")
# `x` and `y` are coordinates only together. A small `z` or `t` is a slice or a time even alone.
_LEADING_LETTER = re.compile(r"^(?i:aug(?:mented)?[ _-]?)?([XYZTxy])(\d+)")
_BOTH_COORDINATES = re.compile(r"(?i)x\d+[ _,-]?y\d|y\d+[ _,-]?x\d")
# An original has this many copies on average at least, whereas a running number has one file.
_LEAST_COPIES = 1.5
# Random endings, as Keras gives its copies, differ on this share of the files at least.
_LEAST_RANDOM = 0.8
# Among numbered subjects, a bare word that starts this share of the names is a kind of image.
_SHARE_OF_A_KIND = 0.1


def subjects_in_stems(stems: Sequence[str], sides: Names, classes: Names, views: Names) -> Names:
    """The first parts of each name, as far as they group the images without naming just one.

    One name in the folders of two `views` is two images of a subject.
    """
    of_classes = {word.lower() for name in {*classes} if name for word in re.split(r"[\W_]+", name)}
    stems = _with_originals_numbers(_without_times(_with_numbers_kept(stems)))
    letters = _letters_of_subjects(stems)
    parsed = [_parse(stem, of_classes, letters) for stem in stems]
    parts = _aligned([own for own, _ in parsed])
    wholes = [f"{view}/{whole}" for view, (_, whole) in zip(views, parsed, strict=True)]
    fewest = max(_FEWEST_SUBJECTS, len({*zip(sides, classes, strict=True)}) + 1)
    chosen: list[str] = []
    for length in range(1, min(max(map(len, parts)), _MOST_PARTS) + 1):
        keys = _starts(parts, length)
        if len({*keys}) < fewest or not _repeat(keys, wholes):
            continue
        if not chosen or _is_finer(keys, chosen):
            chosen = keys
    if any(classes) and (not chosen or _spread_over(classes, chosen)):
        chosen = _later_part(parts, wholes, classes, fewest) or chosen
    return [key or None for key in chosen] or [None] * len(stems)


def _with_numbers_kept(stems: Sequence[str]) -> Sequence[str]:
    """Where most numbers of eight digits are no date, the others are none either. A zero marks them."""
    numbers = {number for stem in stems for number in _EIGHT_DIGITS.findall(stem)}
    dates = {number for number in numbers if re.fullmatch(DATE, number)}
    if not dates or 2 * len(dates) >= len(numbers):
        return stems
    return [_EIGHT_DIGITS.sub(r"0\g<0>", stem) for stem in stems]


def _without_times(stems: Sequence[str]) -> Sequence[str]:
    """Six digits after a date are a time of day, unless many could not be one, or return on other days."""
    dated = {match.groups() for match in map(_AFTER_A_DATE.search, stems) if match}
    digits = {after for _, after in dated}
    times = sum(bool(re.fullmatch(_TIME, after)) for after in digits)
    return_often = len(digits) >= _SURELY_SUBJECTS and 2 * len(digits) <= len(dated)
    if times < _LEAST_TIMES * len(digits) or return_often:
        return stems
    return [_AFTER_A_DATE.sub(r"\1_", stem) for stem in stems]


def _with_originals_numbers(stems: Sequence[str]) -> Sequence[str]:
    """In `aug_12_3`, 12 is the original and not the version, if it is the number with many values."""
    found = [match for match in map(_LEADING_AUG.match, stems) if match]
    numbers, endings = {match[2] for match in found}, {match[3] for match in found}
    names = {match[0] for match in found}
    if len(numbers) < _SURELY_SUBJECTS or len(names) < _LEAST_COPIES * len(numbers):
        return stems
    if len(numbers) <= len(endings) < _LEAST_RANDOM * len(found):
        return stems
    return [_LEADING_AUG.sub(r"\1\2\3", stem) for stem in stems]


def _letters_of_subjects(stems: Sequence[str]) -> set[str]:
    """The letters of axes that start many different names, as in `Y12`, and so name subjects."""
    starts = {
        (match[1].lower(), match[2])
        for stem in stems
        if (match := _LEADING_LETTER.match(stem)) and not _BOTH_COORDINATES.search(stem)
    }
    counts = Counter(letter for letter, _ in starts)
    return {letter for letter, count in counts.items() if count >= _SURELY_SUBJECTS}


def _starts(parts: Sequence[list[str]], length: int) -> list[str]:
    """The first parts of each name. A word that only some have, as in `tumor_012` beside `013`, is extra."""
    keys = ["_".join(own[:length]) for own in parts]
    sizes = Counter(keys)
    words = [key for key in sizes if key and not re.search(r"\d", key)]
    if 2 * len(words) >= len(sizes):
        return keys
    kinds = {word for word in words if sizes[word] >= _SHARE_OF_A_KIND * len(keys)}
    return [
        "_".join(own[: length + 1]) if key in kinds else key
        for key, own in zip(keys, parts, strict=True)
    ]


def _aligned(parts: list[list[str]]) -> list[list[str]]:
    """In `NYU_0050001` and `UCLA_1_0050002`, all that comes before the long number is one part."""
    places = [
        next((at for at, part in enumerate(own) if LONG_NUMBER.fullmatch(part)), 0) for own in parts
    ]
    if 0 in places or len({*places}) == 1:
        return parts
    return [["_".join(own[:at]), *own[at:]] for own, at in zip(parts, places, strict=True)]


def _parse(
    stem: str, of_classes: Collection[str], letters: Collection[str]
) -> tuple[list[str], str]:
    """The parts that may name a subject, and the whole name less its class and its side."""
    original = _NO_SUBJECT.sub(" ", _ALTERATION.sub("", stem))
    parts: list[str] = []
    whole, is_position = [], False
    for part in _WORD_AND_NUMBER.findall(original.lower()):
        word = part.rstrip("0123456789")
        if word and part == word and (word in of_classes or (len(word) > 2 and is_side(word))):
            continue
        whole.append(part)
        starts_the_name = word in letters and not parts
        if (word in POSITION_WORDS - {"vol"} or word in _ALTERED) and not starts_the_name:
            # Its number may follow as a part of its own. A tile has two.
            is_position = part == word and word not in _ALTERED
        elif is_position and not word:
            is_position = whole[-2] in ("tile", "patch")
        else:
            parts.append(part)
            is_position = False
    # A short number that returns on another day is a counter, and a long one a record's.
    if any(map(LONG_NUMBER.fullmatch, parts)):
        whole += re.findall(DATE, stem)
    alteration = _ALTERATION.search(stem)
    return parts, " ".join(whole) + (alteration[0] if alteration else "")


def _repeat(keys: Sequence[str], wholes: Sequence[str]) -> bool:
    """One name in two folders is a counter that began again, so only different names count."""
    names: dict[str, set[str]] = defaultdict(set)
    for key, whole in zip(keys, wholes, strict=True):
        names[key].add(whole)
    repeated = [key for key in keys if key and len(names[key]) > 1]
    return len({*repeated}) >= _FEWEST_SUBJECTS and len(repeated) >= _LEAST_REPEATED * len(keys)


def _is_finer(keys: Sequence[str], coarse: Sequence[str]) -> bool:
    """Whether `coarse` were only hospitals or cohorts, and `keys` are their subjects."""
    count, finer = len({*coarse}), {*zip(coarse, keys, strict=True)}
    if count >= _SURELY_SUBJECTS or len(finer) < _FURTHER_DIVIDED * count:
        return False
    # Visits and slices are numbered alike for every subject.
    added = {key.removeprefix(start) for start, key in finer}
    return 2 * len(added) > len(finer) or not any(re.search(r"\d", key) for key in {*coarse})


def _spread_over(classes: Names, keys: Sequence[str]) -> bool:
    """Whether most keys are in several classes, as slice numbers are."""
    pairs = {(key, name) for key, name in zip(keys, classes, strict=True) if name}
    return len(pairs) > 1.5 * len({key for key, _ in pairs})


def _later_part(
    parts: Sequence[list[str]], wholes: Sequence[str], classes: Names, fewest: int
) -> list[str]:
    """In `034_017`, the slice may come first. The subject is then the part that has one class."""
    for place in range(1, min(*map(len, parts), _MOST_PARTS)):
        keys = [own[place] for own in parts]
        # A running number is in one class too, but its values hardly repeat.
        has_several_each = fewest <= len({*keys}) <= len(keys) / _FURTHER_DIVIDED
        if has_several_each and _repeat(keys, wholes) and not _spread_over(classes, keys):
            return keys
    return []
