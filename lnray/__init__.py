"""Label-noise sweeps on Ray Tune. __init__.pyi lists the whole public interface; each name is imported on first use."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
