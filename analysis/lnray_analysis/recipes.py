"""A curve's recipe is its model and training. A method is compared with the baseline of the nearest recipe."""

from typing import Any

from lnray_analysis.specs import differing, option_text, options


def is_method(curve: Any, method: str) -> bool:
    return method in (curve["method"], curve["method_label"])


def nearest_recipes(curve: Any, curves: list[Any], method: str) -> list[Any]:
    """Those of `curves` that use `method` and whose model and training are closest to `curve`'s."""

    def distance(other: Any) -> tuple[bool, int]:
        return str(curve["model"]) != str(other["model"]), len(_recipe_changes(curve["spec"], other["spec"]))

    candidates = [(distance(other), other) for other in curves if is_method(other, method)]
    return [other for apart, other in candidates if apart == min(apart for apart, _ in candidates)]


def recipe_difference(spec: Any, other_spec: Any) -> str:
    changes = _recipe_changes(spec, other_spec).items()
    return "; ".join(f"{name}: {option_text(own)} against {option_text(other)}" for name, (own, other) in changes)


def _recipe_changes(spec: Any, other_spec: Any) -> dict[str, tuple[Any, Any]]:
    changes = {}
    for part in ("model", "train"):
        own, other = options(spec, part), options(other_spec, part)
        for name in differing([own, other]) if own and other else ():
            changes[f"model {name}" if part == "model" else name] = (own.get(name), other.get(name))
    return changes
