"""A JSON file with keys added to its records. JSON lines stay lines, and an array stays where it was."""

import json
from typing import Any

import pandas as pd

from lnray.data.files.formats import read_documents, records_among
from lnray.data.files.text_files import files_in, format_suffix
from lnray.data.labels import class_name
from lnray.review.outputs.own_format.source import OriginalFile, make_room, with_inferred_types


class JsonFile:
    """The writer of a .json, .jsonl or .ndjson file. `label` is the key of the given labels."""

    def __init__(self, source: OriginalFile, label: str | None) -> None:
        files = files_in(source.path)
        options = source.sheet.options
        self.suffix = format_suffix(files[0])
        self._encoding = options.encoding.removesuffix("-sig")
        self._documents: list[Any] = []
        if len(files) > 1:  # the parts become one file, with the key that names each record's part
            for file in files:
                records = records_among(read_documents(file, options))
                self._documents += [record | {"file": file.stem} for record in records]
        else:
            self._documents = read_documents(files[0], options)

        # The records are changed where they lie, inside the documents.
        records = records_among(self._documents)
        if records is not records_among(self._documents):  # the file had columns, from which records were made
            records = [_without_gaps(record) for record in records]
            self._documents = [records]
        test_records = [_without_gaps(cells) for cells in source.test_cells.to_dict("records")]
        self._judged_records = [records[row] for row in source.judged_rows] + test_records
        records += test_records

        self._own_cells = [dict(record) for record in self._judged_records]
        _, new_names = make_room([*source.sheet.frame, *source.test_columns])
        for record in records:
            renamed = {new_names.get(key, key): value for key, value in record.items()}
            record.clear()
            record.update(renamed)
        given_labels = [record.get(label) for record in self._judged_records] if label else []
        self._value_of_class = {class_name(value): value for value in given_labels if isinstance(value, str | int)}

    def cells(self) -> pd.DataFrame:
        """Return the judged records, with a column for each key."""
        return with_inferred_types(pd.DataFrame(self._own_cells, dtype=object))

    def content(self, added: pd.DataFrame) -> bytes:
        """Return the file. An added label has the type of the given ones, so that true stays true and "1" "1"."""
        added = added.astype(object).where(added.notna(), None)
        for record, values in zip(self._judged_records, added.to_dict("records"), strict=True):
            for key in ("corrected_label", "suggested_label"):
                if values[key] is not None:
                    values[key] = self._value_of_class.get(class_name(values[key]), values[key])
            record.update(values)
        indent = 1 if len(self._documents) == 1 else None
        lines = [json.dumps(document, ensure_ascii=False, indent=indent, default=str) for document in self._documents]
        return "\n".join([*lines, ""]).encode(self._encoding, "backslashreplace")


def _without_gaps(cells: dict[Any, Any]) -> dict[Any, Any]:
    """Return a row of a frame as a record. NaN stands there for a key that the record did not have."""
    return {key: value for key, value in cells.items() if not (isinstance(value, float) and pd.isna(value))}
