"""Read JSON: lines, arrays and indented documents, and the posts of social networks in any of them."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from spark_emb.reading.json.layout import is_json_lines, looks_like_json
from spark_emb.reading.json.sample import NoTextColumnError
from spark_emb.reading.records import Request

__all__ = ["NoTextColumnError", "is_json_lines", "looks_like_json", "read_json"]


def read_json(name: str, stream: Any, head: bytes, request: Request, starts_file: bool) -> Iterator[pa.RecordBatch]:
    """`stream` gives whole lines of UTF-8 through `read` and `readinto`, and `head` is the start of their file."""
    from spark_emb.reading.json.reader import read_batches  # loads numba

    return read_batches(name, stream, head, request, starts_file)
