"""Parquet, Excel, JSON Lines and ARFF files, each through its library."""

import json
import re
import zipfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from lnray.data.samples import check_size
from lnray.data.sheets.columns import Columns
from lnray.data.sheets.delimited import limited_lines, open_text
from lnray.data.sheets.options import check_bytes, parquet_parts
from lnray.data.split_names import role_of
from lnray.errors import InputError, listing, reading, unknown

UNNAMED_INDEX = "index level"
_ARFF_DATE = re.compile(r"""^(\s*@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)date\b.*""", re.IGNORECASE)


def read_parquet(path: Path, columns: Columns) -> tuple[pd.DataFrame, list[str]]:
    """The table, and the names of those columns that pandas had saved as its index."""
    with reading("Parquet"):
        parts = parquet_parts(path) if path.is_dir() else [path]
        _check_parquet_size(parts)
        frame = _joined(path, parts).to_pandas() if path.is_dir() else pd.read_parquet(path)
    names = columns.names(list(frame.columns), "") if columns.options.header is False else None
    index = frame.index.to_frame(index=False)
    index.columns = [f"{UNNAMED_INDEX} {k}" if name is None else str(name) for k, name in enumerate(frame.index.names)]
    if frame.index.name is None and frame.index.equals(pd.RangeIndex(len(frame))):
        index = index[[]]
    index = index[[name for name in index if name not in frame]]  # set_index(drop=False) keeps the column
    frame = pd.concat([index, frame.reset_index(drop=True)], axis=1)
    frame.columns = columns.names(list(frame.columns)) if names is None else [*index, *names]
    return frame, list(frame.columns[: index.shape[1]])


def _check_parquet_size(parts: list[Path]) -> None:
    """From the files' footers alone. A list in a cell counts as its values."""
    rows = values = 0
    for part in parts:
        metadata = pq.read_metadata(part)
        rows += metadata.num_rows
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            values += sum(group.column(column).num_values for column in range(group.num_columns))
    check_size(rows, values // max(rows, 1))


def _joined(folder: Path, parts: list[Path]) -> pa.Table:
    """The parts of one table. A folder such as label=ash gives its files a column."""
    import pyarrow.dataset

    names = [part.relative_to(folder).as_posix() for part in parts]
    if len({role_of(name) for name in names} - {None}) > 1:
        raise InputError(f"{listing(names, 4)} look like splits. Give one as path, and another as test_path")
    schemas = [pq.read_schema(part) for part in parts]
    for name, schema in zip(names, schemas, strict=True):
        if odd := set(schema.names) ^ set(schemas[0].names):
            raise InputError(f"{names[0]} and {name} are not parts of one table: only one has {listing(sorted(odd))}")
    files = list(map(str, parts))
    layout = {"partitioning": "hive", "partition_base_dir": str(folder)}
    schemas.append(pyarrow.dataset.dataset(files, **layout).schema)
    return pyarrow.dataset.dataset(files, pa.unify_schemas(schemas, promote_options="permissive"), **layout).to_table()


def read_workbook(path: Path, columns: Columns) -> pd.DataFrame:
    options = columns.options
    with reading("an Excel workbook"):
        with zipfile.ZipFile(path) as archive:
            check_bytes(max(member.file_size for member in archive.infolist()))
        with pd.ExcelFile(path, engine="openpyxl") as book:
            if options.sheet is None and len(book.sheet_names) > 1:
                raise InputError(f"it has several sheets ({listing(book.sheet_names)}). Choose one with sheet")
            if options.sheet is not None and options.sheet not in book.sheet_names:
                raise InputError(f"sheet: {unknown(options.sheet, book.sheet_names)}")
            sheet = options.sheet or 0
            has_header = options.header is not False
            top = pd.read_excel(
                book, sheet, header=None, skiprows=options.skip_rows, nrows=1 if has_header else None, na_filter=False
            )
            hint = "If the header is not in the first row, set skip_rows"
            names = columns.names(list(top.astype(object).iloc[0]) if len(top) else [], hint)
            frame = pd.read_excel(book, sheet, skiprows=options.skip_rows + has_header, **columns.parsing(names))
    if not isinstance(frame.index, pd.RangeIndex):
        raise InputError("some rows have cells to the right of the header. Give those columns a name")
    return frame


def read_json_lines(path: Path, columns: Columns) -> pd.DataFrame:
    """One record to a line. A key that a record lacks is a missing value."""
    records = []
    with reading("JSON Lines"), open_text(path, columns.options.encoding) as file:
        for number, line in enumerate(limited_lines(file), 1):
            if number <= columns.options.skip_rows or not line.strip():
                continue
            with reading(f'JSON Lines, one {{"column": value, ...}} to a line, at line {number:,}'):
                if not line.lstrip().startswith("{"):
                    raise ValueError('it is no record. In pandas, save with orient="records", lines=True')
                records.append(json.loads(line))
            check_size(len(records), len(records[-1]))
    check_size(len(records), len(set().union(*records)))
    return _typed(pd.DataFrame(records, dtype=object), columns)


def read_arff(path: Path, columns: Columns) -> pd.DataFrame:
    """Nominal attributes stay categories, even where their values are digits."""
    import arff

    with reading("ARFF"), open_text(path, columns.options.encoding) as file:
        # The library knows no dates, and cuts the fractions off numbers that are declared as integers.
        lines = (_ARFF_DATE.sub(r"\1string", line) for line in limited_lines(file))
        lines = (re.sub(r"(?i)^(\s*@attribute\s.*\s)integer\s*$", r"\1numeric", line) for line in lines)
        content = arff.load(lines)
    names = [name for name, _ in content["attributes"]]
    frame = _typed(pd.DataFrame(content["data"], columns=names, dtype=object), columns)
    nominal = [name for name, (_, kind) in zip(frame, content["attributes"], strict=True) if isinstance(kind, list)]
    return frame.astype(dict.fromkeys(nominal, "category"))


def _typed(cells: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """Columns of Python objects, with numbers as numbers. Named ones are left, as long ids would be rounded."""
    if cells.empty:
        return cells
    cells.columns = columns.names(list(cells.columns))
    return pd.DataFrame({name: cells[name] if columns.is_text(name) else cells[name].infer_objects() for name in cells})
