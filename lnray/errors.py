"""The errors that reach users without a traceback."""

import bdb
import difflib
import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Something that the user supplied is wrong. The message names it and the mend."""


class InfrastructureError(InputError):
    """A cluster, a disk or a bucket cannot be used. The sweep may be fine, so the same call can work later."""


class NeedsOwnPack(Exception):
    """Code has drawn global random numbers for several trials at once, so each would depend on the others."""


# Only torch's own allocator has a class for it. The driver, cuBLAS, cuDNN and Triton each have their words, and the
# last three here are what they say when there is no room for a handle or a workspace.
_OUT_OF_MEMORY = re.compile(
    r"out of memory|OUT_OF_MEMORY|can't allocate memory|not enough memory|_ALLOC(ATION)?_FAILED|MemoryAllocation"
    r"|CU(BLAS|DNN)_STATUS_NOT_INITIALIZED|find a valid cuDNN algorithm|unable to find an engine"
)
_GPU_FAULT = re.compile(r"CUDA (driver )?error|cuDNN error|CU(BLAS|DNN)_STATUS_|Triton Error \[CUDA\]|HIP error")


def _says(error: BaseException | None, words: re.Pattern[str]) -> bool:
    """Whether torch said them, in this error or in one that it was raised from."""
    if error is None:
        return False
    return (isinstance(error, RuntimeError) and bool(words.search(str(error)))) or _says(error.__cause__, words)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError" or _says(error, _OUT_OF_MEMORY)


def is_gpu_fault(error: BaseException) -> bool:
    """After one, such as a device-side assertion, every use of the GPU fails until the process ends."""
    return _says(error, _GPU_FAULT) and not is_out_of_memory(error)


def concerns_whole_pack(error: BaseException) -> bool:
    """Whether an exception is no single trial's fault, as when memory or the GPU fails or the debugger is quit."""
    return is_out_of_memory(error) or is_gpu_fault(error) or isinstance(error, bdb.BdbQuit | NeedsOwnPack)


@contextmanager
def within(place: object) -> Iterator[None]:
    """Put a file or field name in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        kind = InfrastructureError if isinstance(error, InfrastructureError) else InputError
        raise kind(f"{place}: {error}") from None


@contextmanager
def blaming(component: str) -> Iterator[None]:
    """Like `within`, around code that may be a user's: any exception is reported with the line that raised it."""
    try:
        with within(component):
            yield
    except InputError:
        raise
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        raise InputError(
            f"{component}: {type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"
        ) from error


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Turn whatever a library's reader raises into an InputError. Parsers of damaged files raise all sorts."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"cannot be read as {what}: {str(error).strip() or type(error).__name__}") from None


def listing(items: Iterable[object], limit: int = 12) -> str:
    names = [str(item) for item in items]
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def unknown(name: object, known: Iterable[str], kind: str = "") -> str:
    """Say that a name is unknown, with the likeliest one meant or else the choices."""
    choices = {choice.casefold(): choice for choice in known}
    close = difflib.get_close_matches(str(name).casefold(), choices, n=1)
    hint = f'Did you mean "{choices[close[0]]}"?' if close else f"Choose from: {listing(choices.values(), 20)}."
    return f'{f"unknown {kind}".strip()} "{name}". {hint}'
