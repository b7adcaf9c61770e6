"""Options, registries, ids and users' own code: what all kinds of component share."""

from lnray.components.base import Component
from lnray.components.options import File, OneOrMore, Options, added_option, locate
from lnray.components.registry import C, Registry

__all__ = ["C", "Component", "File", "OneOrMore", "Options", "Registry", "added_option", "locate"]
