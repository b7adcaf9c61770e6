"""Theory, estimates and tables for lnray's results. Plots are in `figures` and the report is in `report`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
