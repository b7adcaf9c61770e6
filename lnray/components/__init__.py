"""Options, registries, ids and users' own code: what all kinds of component share."""

from lnray.components.base import Component
from lnray.components.options import File, OneOrMore, Options, locate
from lnray.components.registry import C, Registry

__all__ = ["C", "Component", "File", "OneOrMore", "Options", "Registry", "locate"]
