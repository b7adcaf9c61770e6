"""Operations in terms of simpler ones, where torch has no such rule, or one that reads a value back."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    classes = int(tensor.max()) + 1 if num_classes == -1 else num_classes
    return torch.zeros(*tensor.shape, classes, dtype=torch.long).scatter_(-1, tensor.unsqueeze(-1), 1)


def _var(x: Tensor, dim: Any = None, *, correction: float | None = None, keepdim: bool = False) -> Tensor:
    squares = (x - x.mean(dim, keepdim=True)).square().sum(dim, keepdim)
    return squares / (x.numel() // squares.numel() - (1 if correction is None else correction))


def _norm(x: Tensor, order: float = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    if order == torch.inf:
        return x.abs().amax(dim or (), keepdim)
    return (x.abs() ** order).sum(dim, keepdim) ** (1 / order)


def _select_backward(gradient: Tensor, shape: list[int], dim: int, index: int) -> Tensor:
    whole = gradient.new_zeros(shape)
    whole.select(dim, index).copy_(gradient)
    return whole


def _slice_backward(gradient: Tensor, shape: list[int], dim: int, start: int, end: int, step: int) -> Tensor:
    whole = gradient.new_zeros(shape)
    whole.movedim(dim, 0)[start:end:step].copy_(gradient.movedim(dim, 0))
    return whole


def _median(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        return x.flatten().sort().values[(x.numel() - 1) // 2]
    return _kthvalue(x, (x.shape[dim] + 1) // 2, dim, keepdim)


def _kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    return tuple(part.narrow(dim, k - 1, 1) if keepdim else part.select(dim, k - 1) for part in x.sort(dim))


def _topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, is_sorted: bool = True) -> tuple[Tensor, ...]:
    return tuple(part.narrow(dim, 0, k).clone() for part in x.sort(dim, descending=largest))


def _cumsum(x: Tensor, dim: int, dtype: Any = None) -> Tensor:
    positions = torch.arange(x.shape[dim])
    terms = torch.where(positions <= positions[:, None], x.movedim(dim, -1).unsqueeze(-2), 0)
    return terms.sum(-1, dtype=dtype).movedim(-1, dim)


def _product(left: Tensor, right: Tensor) -> Tensor:
    return (left.unsqueeze(-1) * right.unsqueeze(-3)).sum(-2)


def _flipped(x: Tensor, dims: list[int]) -> Tensor:
    for dim in dims:
        x = x.index_select(dim, x.shape[dim] - 1 - torch.arange(x.shape[dim]))
    return x


def _repeated(x: Tensor, times: list[int]) -> Tensor:
    for dim, count in enumerate(times):
        x = x.unsqueeze(dim).expand(*x.shape[:dim], count, *x.shape[dim:]).flatten(dim, dim + 1)
    return x.clone()


_OWN: dict[str, Callable[..., Any]] = {
    "var": _var,
    "std": lambda *arguments, **keywords: _var(*arguments, **keywords).sqrt(),
    "linalg_vector_norm": _norm,
    "select_backward": _select_backward,
    "slice_backward": _slice_backward,
    "median": _median,
    "kthvalue": _kthvalue,
    "topk": _topk,
    "cumsum": _cumsum,
    "mm": _product,
    "bmm": _product,
    "addmm": lambda base, left, right, beta=1, alpha=1: beta * base + alpha * _product(left, right),
    "flip": _flipped,
    "stack": lambda parts, dim=0: torch.cat([part.unsqueeze(dim) for part in parts], dim),
    "repeat": lambda x, times: _repeated(x[(None,) * (len(times) - x.ndim)], times),
}


def rewrite_of(operation: Any) -> Callable[..., Any]:
    """It returns NotImplemented if there is no rule. torch's rules may end in "primitives", which have one again."""
    own = _OWN.get(operation.overloadpacket.__name__) if operation.namespace == "aten" else None
    return own or decomposition_table.get(operation) or getattr(operation, "impl_aten", operation.decompose)
