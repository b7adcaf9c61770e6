"""Datasets: a source of labelled samples, and the splits made from it."""

from lnray.components import Registry
from lnray.datasets.base import Dataset

DATASETS = Registry(
    Dataset,  # type: ignore[type-abstract]
    {
        "gaussian": "lnray.datasets.builtin:Gaussian",
        "digits": "lnray.datasets.builtin:Digits",
        "cifar10": "lnray.datasets.cifar:Cifar10",
        "cifar100": "lnray.datasets.cifar:Cifar100",
        "table": "lnray.datasets.tables.table:Table",
        "arrays": "lnray.datasets.arrays:Arrays",
        "images": "lnray.datasets.images:Images",
    },
)
