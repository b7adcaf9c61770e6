"""Importing this module loads what training needs. A local Ray's workers do so while the launcher is still starting."""

import gc
import importlib
import os

from lnray.cluster.scoped_settings import environment

_MODULES = ("lnray.cluster.worker", "lnray.train.fused.trainer")

# Libraries count their threads as they load, and Ray has not yet said how many cores are this worker's.
with environment({"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1")}):
    gc.disable()  # imports leave little garbage, and looking for it takes a fifth of their time
    try:
        for name in _MODULES:
            importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()
