"""What `lnray diagnose` was asked. The folder keeps it, so that `lnray review` can read the same data."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from lnray.data import DATASETS
from lnray.data.dataset import Dataset
from lnray.data.files.options import showing_where_options_go
from lnray.data.images.pixels import largest_side
from lnray.data.sources.by_path import FILE_OPTIONS, dataset_name_for
from lnray.data.sources.distrusted_table import DistrustedTable
from lnray.data.sources.images import Images
from lnray.data.sources.table import Table
from lnray.data.votes.votes_file import VotesFile
from lnray.errors import InputError, reading, within
from lnray.features import FEATURES
from lnray.features.base import FeatureSource
from lnray.review.answers.records import RECORDS
from lnray.sweep.spec.document import parse_yaml
from lnray_output.files import write_whole

SAVED_ARGUMENTS = f"{RECORDS}/request.json"
PICTURE_SIDE = 160
"""Pictures that are larger, or of several sizes, are judged at this many pixels a side."""

_OPTION_WITH_A_FLAG = re.compile(
    r"(?<=under )(?:ignore|keep|group)\b|(?<= or )ignore\b|(?<=: )(?:ignore|keep|group)(?=: )"
)


@dataclass(frozen=True)
class DiagnoseArguments:
    """The command's arguments as they were typed, so relative to the current folder. Only `out` is absolute."""

    dataset: str
    out: Path
    label: str | None = None
    votes: str | None = None
    features: str | None = None
    checks: int = 200
    ignore: str | None = None
    keep: str | None = None
    group: str | None = None

    def save(self) -> None:
        """Write the arguments to the diagnosis's folder.

        The saved "out" is the way from that folder back to the current one, so that a project can be moved or copied as
        a whole. "typed_in" is for a diagnosis's folder that is moved away from its data.
        """
        saved = asdict(self)
        saved["out"] = os.path.relpath(Path.cwd(), self.out)
        saved["typed_in"] = str(Path.cwd())
        write_whole(self.out / SAVED_ARGUMENTS, json.dumps(saved, indent=1).encode())

    @classmethod
    def load(cls, out: Path) -> tuple[Self, Path]:
        """Return the arguments that a diagnosis's folder has saved, and the folder that they were typed in."""
        path = out / SAVED_ARGUMENTS
        if not path.is_file():
            raise InputError(f"{out} has no diagnosis to review. First run: lnray diagnose FILE --out {out}")
        with within(path), reading("a diagnosis's record"):
            saved = json.loads(path.read_bytes())
            typed_in = (out.resolve() / saved["out"]).resolve()
            first_typed_in = Path(saved.pop("typed_in", typed_in))
            if not _holds_the_data(typed_in, saved["dataset"]) and _holds_the_data(first_typed_in, saved["dataset"]):
                typed_in = first_typed_in
            saved["out"] = out.resolve()
            return cls(**saved), typed_in

    @property
    def review_command(self) -> str:
        """Return a shell command that reviews this diagnosis, from any folder."""
        return shlex.join(["lnray", "review", str(self.out)])

    @property
    def votes_file(self) -> VotesFile | None:
        """Return the file that `votes` names, by its path or in YAML with options, if there is one."""
        with within("--votes"):
            if self.votes and self.votes.startswith("{"):
                return VotesFile.parse(parse_yaml(self.votes))
            return VotesFile.parse({"path": self.votes}) if self.votes and _existing_path(self.votes) else None

    @property
    def vote_columns(self) -> tuple[str, ...]:
        """Return the columns that `votes` names, unless it names a file."""
        if not self.votes or self.votes_file:
            return ()
        return tuple(name.strip() for name in self.votes.split(","))

    @contextmanager
    def advising_flags(self) -> Iterator[None]:
        """Make an error about the data say how to follow its advice on this command line."""
        with showing_where_options_go("lnray diagnose", self.dataset, FILE_OPTIONS):
            try:
                yield
            except InputError as error:
                raise type(error)(with_flags(str(error))) from error.__cause__

    def resolve_dataset(self) -> Dataset:
        """Return the dataset to diagnose, with the labels, votes, groups and ignored columns that were asked for."""
        with within("dataset"):
            entry = _dataset_entry(self.dataset)
            if self.label:
                entry["label"] = self.label
            if self.group:
                entry["group"] = self.group
            if "name" not in entry and "path" in entry:
                entry["name"] = dataset_name_for(entry, needs_columns=bool(self.vote_columns))
            dataset = DATASETS.resolve(entry)
        if self.ignore or self.keep:
            dataset = self._with_chosen_columns(dataset, entry)
        if type(dataset) is Table:
            return DistrustedTable.of(dataset, self.vote_columns, self.votes_file)
        if self.vote_columns:
            raise InputError(f"--votes: there is no file {self.votes}, and only a table has columns")
        if isinstance(dataset, Images) and not dataset.size:
            side = largest_side(dataset.files_of())
            if not side or side > PICTURE_SIDE:
                return dataset.model_copy(update={"size": PICTURE_SIDE})
        return dataset

    def _with_chosen_columns(self, dataset: Dataset, entry: dict[str, Any]) -> Dataset:
        """Return the table of this entry, with the columns of `--ignore` and `--keep` added to its own."""
        if not isinstance(dataset, Table):
            flag = "--ignore" if self.ignore else "--keep"
            raise InputError(f"{flag}: only a table's columns are inputs, and this is the dataset {dataset.name}")
        ignored = [*dataset.ignore, *_names_in(self.ignore)]
        kept = [*dataset.keep, *_names_in(self.keep)]
        if dataset.label in ignored:
            raise InputError(f'--ignore: "{dataset.label}" holds the labels. Name another column with --label')
        with within("dataset"):
            return DATASETS.resolve(entry | {"ignore": ignored, "keep": kept})

    def resolve_features(self) -> FeatureSource | None:
        """Return the feature source that was asked for, or None for the default."""
        if not self.features:
            return None
        with within("--features"):
            return FEATURES.resolve(parse_yaml(self.features))


def with_flags(message: str) -> str:
    """Return a message about the data with the dataset's options spelt as flags, where the command has those."""
    message = message.replace("Set group: ", "Pass --group ")
    return _OPTION_WITH_A_FLAG.sub(r"--\g<0>", message)


def _names_in(text: str | None) -> list[str]:
    """Return the names in a text such as "a, b"."""
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def _holds_the_data(folder: Path, dataset: str) -> bool:
    """Tell whether the file that the argument names is found from this folder."""
    entry = parse_yaml(dataset) if dataset.startswith("{") else {}
    return (folder / Path(str(entry.get("path", dataset))).expanduser()).exists()


def _existing_path(text: str) -> Path | None:
    path = Path(text).expanduser()
    return path if os.path.lexists(path) else None


def _dataset_entry(text: str) -> dict[str, Any]:
    """Turn the argument into a sweep file's entry. It is a dataset's name, a file, a folder, or an entry in YAML."""
    path = _existing_path(text)
    if path and not (path / RECORDS).is_dir():  # the folder of a diagnosis may be named after its dataset
        return {"path": str(path)}
    looks_like_a_path = ":" not in text and ("." in text or "/" in text)
    if looks_like_a_path:
        raise InputError(f"there is no file or folder {text}")
    entry = parse_yaml(text)
    return entry if isinstance(entry, dict) else {"name": entry}
