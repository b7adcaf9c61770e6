"""A Parquet file with columns added. Its types and its metadata stay."""

from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from lnray.data.files.formats import join_parquet_parts
from lnray.data.files.options import parts_of
from lnray.review.outputs.own_format.source import make_room


class ParquetFile:
    """The writer of a table, of which the rows `judged_rows` get a label."""

    suffix = ".parquet"

    def __init__(self, table: pa.Table, judged_rows: np.ndarray) -> None:
        self._table = table
        self._judged_rows = judged_rows

    def with_test_rows(self, test_table: pa.Table) -> Self:
        """Return the writer of this table and then another. A column's types must have a common one."""
        table = pa.concat_tables([self._table, test_table], promote_options="permissive")
        test_rows = np.arange(len(self._table), len(table))
        return type(self)(table, np.concatenate([self._judged_rows, test_rows]))

    def cells(self) -> pd.DataFrame:
        """Return the judged rows as pandas reads the file, so with any index that it has saved."""
        rows = self._table.take(self._judged_rows)
        table = rows.to_pandas()
        for name in rows.column_names:
            has_gaps_among_whole_numbers = pa.types.is_integer(rows[name].type) and rows[name].null_count
            if has_gaps_among_whole_numbers and name in table and table[name].abs().max() >= 2**53:
                table[name] = pd.Series(rows[name].to_pylist(), table.index, object)  # a float would round them
        return table

    def content(self, added: pd.DataFrame) -> bytes:
        """Return the file."""
        dropped_names, new_names = make_room(self._table.column_names)
        table = self._table.drop_columns(dropped_names).rename_columns(new_names)
        position_in_added = np.full(len(table), -1)
        position_in_added[self._judged_rows] = np.arange(len(added))
        positions = pa.array(position_in_added, mask=position_in_added < 0)
        for name, column in added.items():
            values = pa.array(column.to_numpy(object), from_pandas=True)
            table = table.append_column(name, values.take(positions))
        file = pa.BufferOutputStream()
        pq.write_table(table.replace_schema_metadata(self._table.schema.metadata), file)
        return file.getvalue().to_pybytes()


def read_table(path: Path) -> pa.Table:
    """Read a Parquet file, or a folder of parts."""
    return join_parquet_parts(path, parts_of(path)) if path.is_dir() else pq.read_table(path)
