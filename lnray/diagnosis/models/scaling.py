"""Put inputs of any kind on a scale where distances between rows mean something."""

import numpy as np

from lnray.data.samples import chunks
from lnray.data.scaling import share_a_unit

MAX_WIDTH = 512
"""Wider inputs are reduced to this many principal components."""
CLIP = 5.0
"""Columns are clipped at so many standard deviations. One wild value must not decide a row's neighbours."""
_CHUNK_VALUES = 100_000


def scaled(inputs: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return two float32 views of inputs [n, d]: standardised columns for a linear model, and points for distances.

    Embeddings and pixels have one unit for all columns, so their points keep the columns' sizes and are compared by
    angle. A table's columns have units of their own, so its points are the standardised columns.
    """
    mean = inputs.mean(axis=0, dtype=np.float64)
    squares = np.zeros(len(mean))
    for part in chunks(inputs, _CHUNK_VALUES):
        centred = inputs[part] - mean
        squares += np.einsum("ij,ij->j", centred, centred)
    deviation = np.sqrt(squares / len(inputs))
    deviation[deviation <= 1e-12 * np.abs(mean)] = 0  # such a column varies only by rounding
    columns = _rescaled(inputs, mean, np.where(deviation > 0, deviation, np.inf), CLIP, random)
    if not share_a_unit(deviation):
        return columns, columns / _spread(columns)
    points = _rescaled(inputs, mean, deviation.max(), np.inf, random)
    points /= np.maximum(np.sqrt(np.einsum("ij,ij->i", points, points)), 1e-20)[:, None]
    points /= _spread(points)
    return columns, points


def _rescaled(
    inputs: np.ndarray, mean: np.ndarray, scale: np.ndarray, clip: float, random: np.random.Generator
) -> np.ndarray:
    """Centre, scale and clip the inputs, a chunk at a time. Wide ones are reduced to their principal components."""

    def rescale(rows: np.ndarray) -> np.ndarray:
        centred = rows - mean
        centred /= scale
        return centred.clip(-clip, clip, out=centred).astype(np.float32)

    width = inputs.shape[1]
    if width <= MAX_WIDTH:
        rescaled = np.empty(inputs.shape, np.float32)
        for part in chunks(inputs, _CHUNK_VALUES):
            rescaled[part] = rescale(inputs[part])
        return rescaled
    from sklearn.utils.extmath import randomized_svd

    sample_size = min(5_000, 50_000_000 // width)
    sample = rescale(inputs[random.permutation(len(inputs))[:sample_size]])
    _, _, axes = randomized_svd(sample, min(MAX_WIDTH, len(sample)), n_iter=2, random_state=0)
    return np.concatenate([rescale(inputs[part]) @ axes.T for part in chunks(inputs)])


def _spread(points: np.ndarray) -> np.float32:
    """Return the root of the points' mean squared distance from their centre, or 1 if they are all equal."""
    centre = points.mean(axis=0, dtype=np.float64).astype(np.float32)
    squares = sum(float(np.square(points[part] - centre).sum()) for part in chunks(points, _CHUNK_VALUES))
    return np.float32(np.sqrt(squares / len(points)) or 1)
