"""A tape's calls, one after another, as the nodes of a graph."""

from collections.abc import Callable, Mapping
from typing import Any

from lnray.train.fused.generator import elementwise, indexing, reductions
from lnray.train.fused.generator.graph import Graph
from lnray.train.fused.generator.indexing import Places, Update
from lnray.train.fused.generator.nodes import Node, Shape
from lnray.train.fused.generator.views import Arrangement, arrangement, reshaped, viewed
from lnray.train.fused.tracing.tape import Call, Slot, Untraceable, View

_OPERATIONS = elementwise.OPERATIONS | reductions.OPERATIONS | indexing.OPERATIONS
_COPIES = {"clone": 0, "_to_copy": 0, "copy": 1}
"""With the position of what is copied."""
_ON_BITS = {f"bitwise_{name}": f"logical_{name}" for name in ("and", "or", "xor", "not")}
KNOWN = frozenset({*_OPERATIONS, *_COPIES, *_ON_BITS})
_SMOOTH = {"add", "sub", "rsub", "mul", "div", "neg", "sum", "mean", "ones_like", "scalar_tensor", *_COPIES}
"""Where single precision may stand in for double."""


class Lowering:
    """Follows what each storage holds. `own` has the operations that are not torch's."""

    def __init__(self, graph: Graph, slots: list[Node], own: Mapping[str, Callable[..., Any]]) -> None:
        self.graph, self._slots, self._operations = graph, slots, {**_OPERATIONS, **own}
        self._contents: dict[int, tuple[Node, Shape]] = {}
        self._views: dict[tuple[Node, View], Node] = {}

    def define(self, view: View, node: Node) -> None:
        """The view covers its storage, which holds the node from now on."""
        self._contents[view.storage] = reshaped(self.graph, node, view.shape), view.strides

    def _arrangement(self, view: View) -> Arrangement:
        node, strides = self._contents[view.storage]
        return arrangement(node.shape, strides, view.shape, view.strides, view.offset)

    def read(self, value: Any) -> Any:
        """An argument of a call, with nodes in place of its views and slots."""
        if isinstance(value, Slot):
            return self._slots[value.number]
        if not isinstance(value, View):
            return [self.read(each) for each in value] if isinstance(value, tuple) else value
        key = self._contents[value.storage][0], value
        if key not in self._views:
            self._views[key] = viewed(self.graph, key[0], self._arrangement(value))
        return self._views[key]

    def add(self, call: Call) -> None:
        try:
            found = self._lower(call)
        except TypeError:
            raise Untraceable(f"the compiled loops lack this form of {call.name}", "Leave out its options") from None
        if call.in_place:
            self._write(call.outputs[0], found)
            return
        if isinstance(found, Update):
            found = indexing.updated(self.graph, self.read(call.arguments[0]), found)
        for view, node in zip(call.outputs, found if isinstance(found, tuple) else [found], strict=False):
            self.define(view, node)

    def _lower(self, call: Call) -> Any:
        graph, name, out = self.graph, call.name, call.outputs[0]
        dtypes = {each.dtype for each in (*call.arguments, out) if isinstance(each, View)}
        is_rounded = call.keywords and call.keywords[0][0] == "rounding_mode"
        if "float64" in dtypes and (name not in _SMOOTH or is_rounded or not out.dtype.startswith("float")):
            raise Untraceable(f"it applies {name} in double precision", "Keep to float32")
        arguments, keywords = self.read(call.arguments), {key: self.read(value) for key, value in call.keywords}
        if name in _COPIES:
            source = call.arguments[_COPIES[name]]
            return elementwise.converted(graph, out, arguments[_COPIES[name]], getattr(source, "dtype", "float32"))
        if name in _ON_BITS and dtypes != {"bool"}:
            raise Untraceable(f"it applies {name} to integers")
        if "index_put" in name and any(each and each.dtype == "bool" for each in call.arguments[1]):
            return indexing.masked_put(graph, out, *arguments[:4])
        found = self._operations[_ON_BITS.get(name, name)](graph, out, *arguments, **keywords)
        return elementwise.converted(graph, out, found, "int64") if name == "add" else found  # True + True is True

    def _write(self, view: View, found: Node | Update) -> None:
        content, strides = self._contents[view.storage]
        if isinstance(found, Node) and found.size == content.size:
            self.define(view, found)
            return
        update = found if isinstance(found, Update) else Update(Places(view.shape, lambda index: index), found)
        within, own = self._arrangement(view), update.places
        places = own._replace(place=lambda index: within.place(own.place(index)))
        update = update._replace(places=places)
        self._contents[view.storage] = indexing.updated(self.graph, content, update, in_place=True), strides
