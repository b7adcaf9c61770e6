"""Hashes of specifications, files and arrays."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np


def canonical(value: Any) -> str:
    """Return JSON that is the same text for equal values."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def digest(*values: Any) -> str:
    """Return 80 bits of SHA-256 over values that JSON can hold."""
    return hashlib.sha256(canonical(values).encode()).hexdigest()[:20]


def array_digest(*arrays: np.ndarray) -> str:
    """Return a hash of the arrays' types, shapes and contents."""
    total = hashlib.sha256()
    for array in arrays:
        total.update(f"{array.dtype.str}{array.shape}".encode())
        pieces = array.batches() if hasattr(array, "batches") else [array]  # images that lie on disk
        for piece in pieces:
            total.update(np.ascontiguousarray(piece).data)
    return total.hexdigest()[:20]


def bytes_digest(content: bytes) -> str:
    """Return the hash that `file_digest` gives a file of this content."""
    return hashlib.sha256(content).hexdigest()[:20]


def file_digest(path: Path) -> str:
    """Return a hash of a file's content. It is read again only when its size or times have changed."""
    status = path.stat()
    return _file_digest(str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=2**21)  # a dataset's id and its cache both ask for each of its photos
def _file_digest(path: str, *stamp: int) -> str:
    """Hash a file's content. The `stamp` is only a part of the cache's key, so that a changed file is hashed again."""
    with open(path, "rb") as file:  # noqa: PTH123
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


def folder_digest(folder: Path) -> str:
    """Return a hash of the names and contents of a folder's files, but for hidden ones."""
    files = {file.relative_to(folder).as_posix(): file for file in folder.rglob("*") if file.is_file()}
    return digest({name: file_digest(file) for name, file in files.items() if not name.startswith(".")})
