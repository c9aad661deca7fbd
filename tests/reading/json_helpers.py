"""Read JSON that a test wrote, straight through the JSON reader."""

import io
import json

from spark_emb.reading.json import read_json
from spark_emb.reading.records import NOTE, TEXT, Request

HEAD_BYTES = 1 << 18


def as_bytes(content):
    if isinstance(content, list):
        content = "".join(json.dumps(record) + "\n" for record in content)
    return content.encode() if isinstance(content, str) else content


def batches(content, **request):
    data = as_bytes(content)
    return list(read_json("a.json", io.BytesIO(data), data[:HEAD_BYTES], Request(**request), True))


def column(content, name, **request):
    return [row.get(name) for batch in batches(content, **request) for row in batch.to_pylist()]


def texts(content, **request):
    return [text.decode() if isinstance(text, bytes) else text for text in column(content, TEXT, **request)]


def notes(content, **request):
    return column(content, NOTE, **request)
