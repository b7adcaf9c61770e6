"""A user's plain loss function as a method."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import torch
from pydantic import ConfigDict, PrivateAttr
from torch import Tensor

from lnray.components.randomness import seed_globals
from lnray.errors import InputError
from lnray.train.batch import Batch, Run, State
from lnray.train.method import Method


def _whole_as_int(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole_as_int(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole_as_int(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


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
        return _whole_as_int(super().spec())

    def changes(self) -> dict[str, Any]:
        return super().changes() | (self.model_extra or {})

    def begin_epoch(self, run: Run, epoch: int, state: State) -> None:
        state["seeds"] = run.draw(f"loss {epoch}", lambda r: r.integers(2**62, size=len(run.batch_sizes))).cpu()

    def loss(self, batch: Batch, state: State) -> Tensor:
        losses, function, options = [], self._function, self.model_extra or {}
        seeds = state["seeds"][:, batch.step].tolist()
        for member, (logits, labels) in enumerate(zip(batch.logits.mT, batch.labels, strict=True)):
            if member not in batch.run.errors:
                seed_globals(seeds[member])  # a function that draws random numbers must not feel its pack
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
