"""Pictures that were saved again: smaller, compressed, brighter, mirrored or a little cropped.

Each picture has a signature (images/signatures.py). Sorting by random projections (Charikar 2002) proposes a few
partners for each picture, so the time grows with the number of pictures, and not with the number of pairs.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import pandas as pd

from lnray.data.images.cached import are_in_one_cache, concatenated
from lnray.data.images.signatures import LENGTH, MARGINS, signatures_of
from lnray.data.splits.copies.crowds import merely_alike
from lnray.data.splits.copies.equal import equal_sets
from lnray.data.splits.copies.sets import NearCopies, first_rows, linked, merged, parted, set_sizes

SURE, LIKELY = 0.18, 0.36
"""Distances between the signatures of copies, as shares of their length. Past the first, a photo was retouched."""
GAP = 2
"""Every other picture is this many times as far from a set of copies as they are from each other."""
SORTINGS, NEIGHBOURS = 24, 2


def near_pictures(parts: Sequence[np.ndarray], labels: np.ndarray) -> NearCopies:
    """Return the near-copies among the uint8 pictures [n, height, width, 3] of all parts in turn."""
    picture_of_row, halves = _distinct_pictures(parts)
    distinct_rows = first_rows(picture_of_row)
    even, odd = (half.reshape(len(half) * len(MARGINS), -1).astype(np.float32) for half in halves)
    pairs, distances = _near_pairs(even, odd)
    sure = _isolated_sets(pairs, distances, labels[distinct_rows], np.geomspace(SURE / 16, SURE, 17))
    farther = _isolated_sets(pairs, distances, labels[distinct_rows], np.geomspace(SURE, LIKELY, 5))
    return NearCopies(sure, merged(sure, farther), picture_of_row)


def _distinct_pictures(parts: Sequence[np.ndarray]) -> tuple[np.ndarray, Sequence[np.ndarray]]:
    """Return a number [n] that equal pictures share, and the signatures of the distinct ones."""
    if are_in_one_cache(parts):
        images = concatenated(parts)
        picture_of_row = pd.factorize(images.content_keys().astype(object))[0]
        return picture_of_row, images.take(first_rows(picture_of_row), axis=0).signatures()
    picture_of_row = equal_sets([part.reshape(len(part), -1) for part in parts])
    pictures = list(chain(*parts))
    return picture_of_row, signatures_of(pictures[row] for row in first_rows(picture_of_row))


def _near_pairs(even: np.ndarray, odd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return pairs [m, 2] of like pictures, and their distances [m] as shares of a signature's length."""
    random = np.random.default_rng(0)
    squares = np.square(even).sum(axis=1) + np.square(odd).sum(axis=1)
    rows = np.flatnonzero(squares)
    pairs, distances = [], []
    for _ in range(SORTINGS):
        directions = random.choice([-1, 1], (even.shape[1], 64)).astype(np.float32)
        keys = np.packbits(even @ directions > 0, axis=1).view(">u8")[rows, 0]
        order = rows[np.argsort(keys, kind="stable")]
        sorted_even, sorted_odd = even[order], odd[order]
        for step in range(1, NEIGHBOURS + 1):
            first, second = order[:-step], order[step:]
            products = np.einsum("ij,ij->i", sorted_even[:-step], sorted_even[step:])
            products += np.abs(np.einsum("ij,ij->i", sorted_odd[:-step], sorted_odd[step:]))
            apart = np.sqrt(squares[first] + squares[second] - 2 * products) / LENGTH
            is_near = apart <= GAP * LIKELY
            pairs.append(np.column_stack([first, second])[is_near])
            distances.append(apart[is_near])
    return _nearest_views(np.concatenate(pairs), np.concatenate(distances))


def _nearest_views(view_pairs: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn pairs of thumbnails into distinct pairs of pictures, each with the distance of its nearest thumbnails."""
    first, second = np.sort(view_pairs // len(MARGINS), axis=1).T
    table = pd.DataFrame({"first": first, "second": second, "distance": distances})
    nearest = table[first != second].groupby(["first", "second"], as_index=False).min()
    return nearest[["first", "second"]].to_numpy(), nearest.distance.to_numpy()


def _isolated_sets(pairs: np.ndarray, distances: np.ndarray, labels: np.ndarray, reaches: np.ndarray) -> np.ndarray:
    """Return the sets that hang together within one of the `reaches`, and stand apart from all other pictures.

    Handwritten digits can be as near each other as the copies of a photo are. But there the next is nearly as near.
    """
    rows = len(labels)
    sets = np.arange(rows)
    for reach in reaches.round(4):
        near = linked(rows, *pairs[distances <= reach].T)
        wider = linked(rows, *pairs[distances <= GAP * reach].T)
        is_alone = (set_sizes(near) < set_sizes(wider)) | merely_alike(near, labels)
        sets = merged(sets, parted(near, is_alone))
    return sets
