"""Tables with altered copies in known clusters."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

SYLLABLES = [a + b for a in "bdfgklmnprstvz" for b in "aeiou"]
WORDS = np.array(["".join(parts) for parts in product(SYLLABLES, repeat=2)], dtype=object)
PHOTOGRAPHS = (
    "astronaut.png camera.png chelsea.png coffee.png coins.png hubble_deep_field.jpg ihc.png "
    "moon.png motorcycle_left.png rocket.jpg grass.png gravel.png"
)


def listings(count, reposted=0.3, seed=0, *, terse=False):
    """Flats for rent, and each one's original. A repost has a tweaked title, text and price.

    `terse` ones have a title of a few stock words, and a place on the map for a description.
    """
    rng = np.random.default_rng(seed)
    originals = count - int(count * reposted)
    again = rng.integers(max(1, originals // 4), size=count - originals)
    origin, repost = np.append(np.arange(originals), again), np.arange(count) >= originals

    def words(length, vocabulary):
        chosen = (vocabulary ** rng.random((originals, length))).astype(int)[origin]
        changed = repost[:, None] & (rng.random(chosen.shape) < 0.08)
        chosen = np.where(changed, rng.integers(vocabulary, size=chosen.shape), chosen)
        return pd.Series(map(" ".join, WORDS[chosen]))

    def sometimes(chance):
        return repost & (rng.random(count) < chance)

    rooms, city = rng.integers(1, 6, originals), (60 ** rng.random(originals)).astype(int)
    area = (rooms * rng.normal(24, 5, originals)).round()
    price = (area * rng.lognormal(2.5 + city / 100, 0.2))[origin]
    title = (
        words(*((3, 15) if terse else (4, 500)))
        + " "
        + rooms[origin].astype(str)
        + " bed in "
        + WORDS[city[origin]]
    )
    title = title.mask(sometimes(0.3), "REDUCED! " + title).mask(sometimes(0.2), title.str.upper())
    rows = pd.DataFrame(
        {
            "listing": rng.permutation(count),
            "title": title,
            "description": words(20, 4000),
            "city": WORDS[city[origin]],
            "rooms": rooms[origin],
            "area": area[origin],
            "price": (price * np.where(repost, rng.uniform(0.92, 1.05, count), 1)).round(),
            "views": rng.poisson(rng.lognormal(4, 1, count)),
            "posted": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(365, size=count), "D"),
        }
    )
    if terse:
        places = (city[:, None] + rng.normal(0, 0.05, (originals, 2)))[origin].round(4)
        rows = rows.drop(columns="description").assign(north=places[:, 0], east=places[:, 1])
    order = rng.permutation(count)
    return rows.iloc[order].reset_index(drop=True), origin[order]


def photographs(folder, tiles=1, seed=0):
    """The paths of pieces of scikit-image's photographs, each with three altered copies."""
    import skimage
    from PIL import Image

    rng, paths = np.random.default_rng(seed), []
    for name, across, down in product(PHOTOGRAPHS.split(), range(tiles), range(tiles)):
        with Image.open(Path(skimage.__file__).parent / "data" / name) as whole:
            width, height = (side // tiles for side in whole.size)
            box = (across * width, down * height, (across + 1) * width, (down + 1) * height)
            original = whole.convert("RGB").crop(box)
        for copy in range(4):
            image, scale = original, rng.uniform(0.5, 1.5)
            if copy:
                image = image.resize((int(width * scale), int(height * scale)))
                image = image.transpose(Image.Transpose(rng.integers(7))) if copy > 1 else image
            paths.append(str(folder / f"{len(paths)}.jpg"))
            image.save(paths[-1], quality=int(rng.integers(35, 85)) if copy else 95)
    return paths, np.arange(len(paths)) // 4


def pair_scores(truth, found):
    """The precision and recall of the pairs that `found` puts in one cluster."""

    def pairs(*labels):
        sizes = pd.DataFrame(np.column_stack(labels)).value_counts()
        return (sizes * (sizes - 1)).sum()

    return pairs(truth, found) / max(pairs(found), 1), pairs(truth, found) / pairs(truth)


def shuffled(rows, seed=0):
    """The rows in no order, with a quarter held out at random."""
    rng = np.random.default_rng(seed)
    sides = np.where(rng.random(len(rows)) < 0.25, "test", "train")
    return rows.assign(split=sides).sample(frac=1, random_state=seed).reset_index(drop=True)


def cut_in_time(rows, seed=0):
    """The rows in no order, with the last quarter of each series held out and no gap before it."""
    late = rows.groupby("series").start.rank(pct=True) > 0.75
    return shuffled(rows, seed).assign(
        split=np.where(late.sample(frac=1, random_state=seed), "test", "train")
    )


def readings(length, seed=0, *, memory=0.7, decimals=1):
    """An autoregressive series. With a `memory` of 1 it is a random walk."""
    shocks = np.random.default_rng(seed).normal(0, 8, length)
    return (50 + lfilter([1], [1, -memory], shocks)).round(decimals)


def lag_windows(series, width, stride=1):
    """Windows `t0`, `t1`... of each series with the `next` value, and the `series` and `start` of each."""
    frames = []
    for number, values in enumerate(series):
        cells = sliding_window_view(np.asarray(values), width + 1)[::stride]
        frame = pd.DataFrame(cells, columns=[*(f"t{at}" for at in range(width)), "next"])
        frames.append(frame.assign(series=number, start=np.arange(len(cells)) * stride))
    return pd.concat(frames, ignore_index=True)


def sentences(rng, count, shortest, longest, vocabulary=4000):
    """Texts whose words are as unequally common as a language's."""
    lengths = rng.integers(shortest, longest + 1, count)
    return [" ".join(WORDS[(vocabulary ** rng.random(length)).astype(int)]) for length in lengths]


def sequences(rng, count, alphabet, shortest, longest):
    lengths = rng.integers(shortest, longest + 1, count)
    return ["".join(rng.choice(list(alphabet), length)) for length in lengths]


def mutated(rng, sequence, alphabet, edits):
    """With so many letters changed, added or dropped."""
    for _ in range(edits):
        at, letter = rng.integers(len(sequence)), rng.choice(list(alphabet))
        put = (letter, letter + sequence[at], "")[rng.integers(3)]
        sequence = sequence[:at] + put + sequence[at + 1 :]
    return sequence


def edges(rng, count, nodes):
    """Different pairs `one` and `other`, none of which is there both ways, with a random `y`."""
    ends = rng.integers(nodes, size=(2 * count, 2))
    ends = ends[ends[:, 0] != ends[:, 1]]
    ends = rng.permutation(ends[np.unique(np.sort(ends), axis=0, return_index=True)[1]])[:count]
    return pd.DataFrame(ends, columns=["one", "other"]).assign(y=rng.integers(2, size=len(ends)))


def league(rng, teams, seasons, skill=1.0):
    """Each team meets each other at home and away in every season."""
    strength = rng.normal(0, skill, teams)
    games = [
        game for game in product(range(seasons), range(teams), range(teams)) if game[1] != game[2]
    ]
    season, home, away = np.transpose(games)
    margin = strength[home] - strength[away] + rng.normal(0.3, 1, len(games))
    return pd.DataFrame(
        {
            "home": WORDS[home],
            "away": WORDS[away],
            "season": season,
            "home_rating": (strength[home] + 5).round(2),
            "away_rating": (strength[away] + 5).round(2),
            "y": (margin > 0).astype(int),
        }
    )
