"""Reading a Parquet file without Arrow's threads."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def read_parquet(path: Path, column_names: list[str] | None = None) -> pa.Table:
    """Return those of `column_names` that the file has, after verifying their page checksums.

    An Arrow thread must never hold a Python file or buffer. It may release the object after this call has returned,
    which needs the GIL, and a thread that requests the GIL while the interpreter exits aborts the process.
    """
    with open(path, "rb") as file:
        reader = pq.ParquetFile(file, pre_buffer=False, page_checksum_verification=True)
        return reader.read(column_names, use_threads=False)
