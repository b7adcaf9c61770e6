"""A user's plain loss function as a method."""

import inspect
import itertools
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import torch
from pydantic import ConfigDict, PrivateAttr
from torch import Tensor

from lnray.components.identity import canonical
from lnray.errors import InputError
from lnray.methods.base import Batch, Method, Run, State

_MAX_SPELLINGS = 64


def _spellings(value: Any) -> list[Any]:
    """Ways to write a value's whole numbers, as 2 or as 2.0. The first has no decimal points, and the last has all."""
    if isinstance(value, dict):
        return [dict(zip(value, items, strict=True)) for items in _spellings(list(value.values()))]
    if isinstance(value, list):
        each = [_spellings(item) for item in value]
        mixed = itertools.islice(itertools.product(*each), _MAX_SPELLINGS)
        return [*map(list, mixed), [ways[-1] for ways in each]]
    if type(value) in (int, float) and abs(value) < 2**53 and value == int(value):
        return [int(value), float(value)]
    return [value]


class LossFunction(Method):
    """Calls `function(logits [n, classes], labels [n], **options) -> losses [n]`, for one trial at a time."""

    model_config = ConfigDict(extra="allow")
    _function: Callable[..., Tensor] = PrivateAttr()

    @classmethod
    def around(cls, function: Callable[..., Any], options: dict[str, Any]) -> Self:
        signature = inspect.signature(function)
        given = {key: value for key, value in options.items() if key != "revision"}
        for key, value in given.items():  # YAML reads 1e-3 as text
            default = getattr(signature.parameters.get(key), "default", None)
            if isinstance(value, str | int) and not isinstance(value, bool) and not isinstance(default, str):
                with suppress(ValueError):
                    given[key] = value if isinstance(value, int) and not isinstance(default, float) else float(value)
        try:
            signature.bind("logits", "labels", **given)
        except TypeError as error:
            raise InputError(f"it is called with logits, labels and its options, but: {error}") from None
        changed = {k: v for k, v in given.items() if v != getattr(signature.parameters.get(k), "default", inspect)}
        method = cls.parse(changed | {key: options[key] for key in options.keys() - given.keys()})
        method._function = function
        return method

    def spec(self) -> dict[str, Any]:
        """2 and 2.0 are one trial. The function gets a float if its default is one, and otherwise what was written."""
        written = super().spec()
        return written | _spellings(self._untyped(written))[0]

    def stored_specs(self) -> list[dict[str, Any]]:
        """The first release put whole numbers into the id as they were written."""
        written = super().spec()
        specs = [written, *(written | options for options in _spellings(self._untyped(written)))]
        distinct = {canonical(spec): spec for spec in specs}
        return list(distinct.values()) if len(distinct) > 1 else []

    def _untyped(self, spec: dict[str, Any]) -> dict[str, Any]:
        """The options that have no float as their default."""
        parameters = inspect.signature(self._function).parameters
        defaults = {key: getattr(parameters.get(key), "default", None) for key in self.model_extra or {}}
        return {key: spec[key] for key, default in defaults.items() if not isinstance(default, float)}

    def changes(self) -> dict[str, Any]:
        return super().changes() | (self.model_extra or {})

    def begin_epoch(self, run: Run, epoch: int, state: State) -> None:
        state["seeds"] = run.draw(f"loss {epoch}", lambda r: r.integers(2**62, size=len(run.batch_sizes))).cpu()

    def loss(self, batch: Batch, state: State) -> Tensor:
        losses, function, options = [], self._function, self.model_extra or {}
        device, seeds = batch.run.device, state["seeds"][:, batch.step].tolist()
        generators = [torch.default_generator, *(torch.cuda.default_generators if device.type == "cuda" else ())]
        for member, (logits, labels) in enumerate(zip(batch.logits.mT, batch.labels, strict=True)):
            if member not in batch.run.errors:
                for generator in generators:  # a function that draws random numbers must not feel its pack
                    generator.manual_seed(seeds[member])
                try:
                    losses.append(self._checked(function(logits.contiguous(), labels, **options), labels))
                    continue
                except (MemoryError, torch.OutOfMemoryError):
                    raise
                except Exception as error:
                    batch.run.errors[member] = error
            losses.append(logits[:, 0] * 0)
        return torch.stack(losses)

    def _checked(self, losses: Any, labels: Tensor) -> Tensor:
        if not isinstance(losses, Tensor) or losses.shape != labels.shape:
            found = f"shape {list(losses.shape)}" if isinstance(losses, Tensor) else type(losses).__name__
            raise ValueError(
                f"{self.name} must return one loss for each sample, shape {list(labels.shape)}, not {found}"
            )
        if not losses.requires_grad:
            raise ValueError(f"{self.name} returned losses that have no gradient")
        return losses
