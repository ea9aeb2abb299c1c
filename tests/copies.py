"""Tables with altered copies in known clusters."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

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
