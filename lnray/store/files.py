"""Whole files under one root, on disk or behind a URI."""

import os
import uuid
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from lnray.errors import InputError


class Files:
    """Names are relative and use slashes. A reader sees all of a written file, or none of it."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.location = os.fspath(location)
        if "://" not in self.location:
            self.location = str(Path(self.location).expanduser().absolute())
            self.system, self.root = fs.LocalFileSystem(), self.location
        else:
            try:
                self.system, root = fs.FileSystem.from_uri(self.location)
            except (OSError, pa.ArrowException) as error:
                raise InputError(f"{self.location}: {error}") from None
            self.root = root.rstrip("/")
        self.on_disk = isinstance(self.system, fs.LocalFileSystem)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        """Each node connects with its own credentials."""
        return Files, (self.location,)

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def exists(self, name: str) -> bool:
        return self.system.get_file_info(self.path(name)).type != fs.FileType.NotFound

    def names(self, folder: str, *, recursive: bool = False) -> list[str]:
        """The files in a folder, relative to it and in order. Hidden ones are left out, as pandas leaves them out."""
        selector = fs.FileSelector(self.path(folder), allow_not_found=True, recursive=recursive)
        found = [info for info in self.system.get_file_info(selector) if info.is_file]
        start = len(self.path(folder)) + 1
        return sorted(info.path[start:] for info in found if not info.base_name.startswith((".", "_")))

    def read(self, name: str) -> bytes:
        with self.system.open_input_stream(self.path(name), compression=None) as file:
            return file.readall()

    def write(self, name: str, content: bytes) -> None:
        if not self.on_disk:  # an object store shows an upload only when it is complete
            with self.system.open_output_stream(self.path(name), compression=None) as stream:
                stream.write(content)
            return
        draft, target = Path(self.path(f"drafts/{uuid.uuid4().hex}")), Path(self.path(name))
        for folder in (draft.parent, target.parent):
            folder.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.system.delete_file(self.path(name))

    def clear(self, folder: str) -> None:
        self.system.delete_dir_contents(self.path(folder), missing_dir_ok=True)
