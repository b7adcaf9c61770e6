"""Images that lie in Parquet files as bytes, and are read from there only when they are needed."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from lnray.errors import InputError, listing, reading, within

_BATCH_ROWS = 64
_BUFFER_BYTES = 2**20
_QUICK_BYTES = 2**25
"""A row group of at most this size is read in a moment."""


class RowGroup(NamedTuple):
    """The least part of a Parquet file that can be read by itself."""

    file: Path
    number: int
    size: int
    """In bytes."""


class ParquetRow(NamedTuple):
    """Where an image's bytes lie. The `row` counts from the start of its group."""

    group: RowGroup
    row: int


def parquet_rows(file: Path) -> list[ParquetRow]:
    """Return the place of each image in a Parquet file, without reading any."""
    _image_column(pq.read_schema(file))
    metadata = pq.read_metadata(file)
    rows = []
    for number in range(metadata.num_row_groups):
        described = metadata.row_group(number)
        group = RowGroup(file, number, described.total_byte_size)
        rows += [ParquetRow(group, row) for row in range(described.num_rows)]
    return rows


def is_slow_to_read(source: Any) -> bool:
    """Tell whether many other images must be read to get at this one."""
    return isinstance(source, ParquetRow) and source.group.size > _QUICK_BYTES


def with_bytes(sources: Iterable[Any]) -> Iterator[Any]:
    """Yield the sources of images, with its bytes in place of each `ParquetRow`. Those of a group must be in order."""
    for group, neighbours in groupby(sources, key=_group_of):
        if group is None:
            yield from neighbours
            continue
        with within(group.file.name), reading("Parquet"):
            yield from _bytes_in(group, (source.row for source in neighbours))


def _group_of(source: Any) -> RowGroup | None:
    return source.group if isinstance(source, ParquetRow) else None


def _bytes_in(group: RowGroup, rows: Iterable[int]) -> Iterator[bytes | None]:
    """Yield the bytes of some rows. A group may be gigabytes large, so it is read a few rows at a time."""
    with pq.ParquetFile(group.file, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
        column = _image_column(file.schema_arrow)
        batches = file.iter_batches(_BATCH_ROWS, [group.number], [column], use_threads=False)
        start, end = 0, 0
        for row in rows:
            if row < start:  # the same file is named twice
                batches = file.iter_batches(_BATCH_ROWS, [group.number], [column], use_threads=False)
                end = 0
            while row >= end:
                images = pa.table(next(batches)).flatten()[column]
                start, end = end, end + len(images)
            yield images[row - start].as_py()


def byte_columns(schema: pa.Schema) -> list[str]:
    """Return the names of the columns of bytes. One inside a column of records is named as in "image.bytes"."""
    flat = schema.empty_table().flatten().schema
    return [field.name for field in flat if field.type in (pa.binary(), pa.large_binary())]


def _image_column(schema: pa.Schema) -> str:
    """Return the one column of bytes in a Parquet file of Hugging Face's layout."""
    columns = byte_columns(schema)
    if len(columns) != 1:
        names = schema.empty_table().flatten().column_names
        raise InputError(f"expected one column of image bytes among: {listing(names)}")
    return columns[0]
