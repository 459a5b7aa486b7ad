"""Opening a Parquet file, and saying so when it is damaged."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from bankaudit.errors import InputError


@contextmanager
def reading_parquet(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from None


def parquet_reader(file: pa.NativeFile, metadata: Any, text: list[str]) -> Any:
    """It holds a page at a time, and gives the `text` columns as dictionaries."""
    import pyarrow.parquet as pq

    return pq.ParquetFile(
        file,
        metadata=metadata,
        read_dictionary=text,
        pre_buffer=False,
        buffer_size=1 << 18,
        page_checksum_verification=True,
    )
