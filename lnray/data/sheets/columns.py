"""The names of a table's columns, and what a caller asks of them."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lnray.data.sheets.options import MAX_COLUMNS, SheetOptions
from lnray.errors import InputError, listing, unknown

TITLE_HINT = "If a title stands above the header, set skip_rows"
_NO_HEADER = "If the first row is data, set header: false, and give columns by position, from 0"


@dataclass(frozen=True)
class Columns:
    """`named` maps columns that must exist to the options that name them; they are never read as numbers.

    `labels` are columns of classes, in which a mark such as NA is left for the caller to judge. None means all.
    """

    options: SheetOptions
    named: Mapping[str, str]
    labels: Collection[str] | None

    def is_label(self, name: str) -> bool:
        return self.labels is None or name in self.labels

    def is_text(self, name: str) -> bool:
        return name in self.named or self.is_label(name)

    def names(self, first_row: Sequence[Any], hint: str = "") -> list[str]:
        """A name for each column. `hint` says what else to try in this format when a column is not found."""
        if len(first_row) > MAX_COLUMNS:
            raise InputError(f"{len(first_row):,} columns are past the limit of {MAX_COLUMNS:,} columns")
        if self.options.header is False:
            names = [str(position) for position in range(len(first_row))]
            hint = "With header: false, columns go by position, from 0"
        else:
            written = [str(name).strip() for name in first_row]
            names = [name or f"Unnamed: {position}" for position, name in enumerate(written)]
            if written[:1] == [""] and "Unnamed: 0" in written:  # pandas saved, read and saved it again
                names[0] = f"Unnamed: 0.{sum(name.startswith('Unnamed: 0') for name in written)}"
            hint = hint and f"{hint}. {_NO_HEADER}"
        counts = Counter(names)
        for name, option in self.named.items():
            if name not in counts:
                raise InputError(f"{option}: {unknown(name, names, 'column')} {hint}".strip())
        if twice := sorted(name for name, count in counts.items() if count > 1):
            raise InputError(f"more than one column is named {listing(twice)}. Give each its own name. {_NO_HEADER}")
        return names

    def parsing(self, names: list[str]) -> dict[str, Any]:
        """The arguments that pandas' readers of CSV files and workbooks share."""
        marks = ["", *self.options.missing]
        return {
            "header": None,
            "names": names,
            "dtype": {name: str for name in names if self.is_text(name)},
            "decimal": self.options.decimal,
            "thousands": self.options.thousands,
            "na_values": {name: [""] if self.is_label(name) else marks for name in names},
            "keep_default_na": False,
        }
