"""Datasets: a source of labelled samples, and the splits made from it."""

from lnray.components import Registry
from lnray.data.base import Dataset

DATASETS = Registry(
    Dataset,  # type: ignore[type-abstract]
    {
        "gaussian": "lnray.data.builtin:Gaussian",
        "digits": "lnray.data.builtin:Digits",
        "cifar10": "lnray.data.cifar:Cifar10",
        "cifar100": "lnray.data.cifar:Cifar100",
        "table": "lnray.data.table:Table",
        "arrays": "lnray.data.arrays:Arrays",
        "images": "lnray.data.images:Images",
        "pair": "lnray.data.in_memory:Pair",
        "frame": "lnray.data.in_memory:Frame",
    },
)
