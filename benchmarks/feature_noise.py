"""`feature` minus `class` noise on a stronger probe than the image study's, beside Tables S4 and S5.

python benchmarks/feature_noise.py IMAGES cifar10-dinov2.npz

IMAGES is a copy of CIFAR-10 in its original order. The model is a logistic regression on the DINOv2 features of its
first 10,000 images, which benchmarks/README.md describes.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import lnray
from lnray.features import FEATURES
from lnray.features.cache import embed_cached
from lnray_analysis import published_results

SOURCES = {"vishash": "vishash", "resnet50": {"name": "resnet50", "size": 64}}
SEEDS = 3

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("images")
parser.add_argument("features")
arguments = parser.parse_args()
warnings.simplefilter("ignore")
data = np.load(arguments.features)
train, test = (data[name].astype(np.float32) / data["x"].astype(np.float32).std(0).mean() for name in ("x", "x_test"))
images = lnray.load_dataset("images", path=arguments.images, first_rows=len(train)).train
assert (images.labels == data["y"]).all()


def accuracy(vectors: np.ndarray, noise: str, spread: int, epsilon: float, seed: int) -> float:
    labels = lnray.add_noise(images.labels, noise, epsilon, spread=spread, seed=seed, embeddings=vectors)
    return LogisticRegression(C=0.01, max_iter=60).fit(train, labels).score(test, data["y_test"])


for name, source in SOURCES.items():
    vectors = embed_cached(FEATURES.resolve(source), images.inputs)
    cells = published_results().query("dataset == 'cifar10' and features == @name")
    cells = cells.pivot_table("clean_accuracy", ["spread", "epsilon"], "noise")
    theirs = cells["feature"] - cells["class"]
    ours = pd.DataFrame(index=cells.index, columns=range(SEEDS), dtype=float)
    for cell in cells.index:
        for seed in range(SEEDS):
            ours.loc[cell, seed] = accuracy(vectors, "feature", *cell, seed) - accuracy(vectors, "class", *cell, seed)
    by_seed = ", ".join(f"{((ours[seed] - theirs) ** 2).mean() ** 0.5:.3f}" for seed in ours)
    mean = ours.mean(axis=1)
    print(
        f"{name}: RMS error {((mean - theirs) ** 2).mean() ** 0.5:.3f} ({by_seed}), correlation {mean.corr(theirs):.2f}"
    )
