"""Read another tool's vectors. The format is told from the content."""

import math
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spark_emb.embedding.matrices import matrix, row_table
from spark_emb.embedding.model import Embedding, from_vectors
from spark_emb.errors import InputError, SettingError
from spark_emb.formats import fasttext, text
from spark_emb.formats.streams import Stream, opened
from spark_emb.storage import Place

Read = tuple[str, fasttext.Model]  # the format's name, and what the file holds


def _plain(words: list[bytes], vectors: np.ndarray) -> fasttext.Model:
    return fasttext.Model(words, np.zeros(len(words), np.int64), vectors, None)


def _read_binary(stream: Stream, count: int, dim: int) -> fasttext.Model:
    words, data = [], bytearray()
    for _ in range(count):
        words.append(stream.until(b" ").lstrip(b"\n"))
        data += stream.exactly(4 * dim)
    return _plain(words, np.frombuffer(data, "<f4").reshape(-1, dim))


def _is_text(start: bytes, dim: int) -> bool:
    """Whether what follows the first word is spelt out. Raw floats soon hold a byte that text never does."""
    spelt = re.fullmatch(rb"[ -~\t\r\n]*", start.partition(b" ")[2][: 4 * dim])
    return text.numbers_in_first_line(start) == dim or bool(spelt)


def _read_stream(stream: Stream, limit: float) -> Read:
    text.skip_bom(stream)
    start = stream.file.peek(1 << 20)
    if start.startswith(fasttext.MAGIC):
        return "fasttext", fasttext.read(stream, limit)
    if not (header := text.HEADER.match(start)):
        if not (dim := text.numbers_in_first_line(start)):
            raise stream.fault("is not in the word2vec, GloVe or fastText format, as UTF-8")
        stream.check_shape(1, dim)
        return "glove", _plain(*text.read_lines(stream, dim, limit))
    count, dim = int(header[1]), int(header[2])
    stream.check_shape(count, dim)
    stream.exactly(header.end())
    if _is_text(start[header.end() :], dim):
        name, found = "word2vec", _plain(*text.read_lines(stream, dim, limit))
    else:
        name, found = "word2vec-binary", _read_binary(stream, int(min(count, limit)), dim)
    if len(found.words) != min(count, limit) or (limit > count and stream.file.read(64).strip()):
        raise stream.fault(f"is cut short or damaged: it does not hold the {count:,} vectors that its header promises")
    return name, found


def _read_mllib(folder: Place, limit: int | None) -> Read:
    tables = []
    try:
        for name in (folder / "data").names():
            if name.endswith(".parquet"):
                with (folder / "data" / name).reading() as local:
                    tables.append(pq.read_table(local, columns=["word", "vector"]))
        table = pa.concat_tables(tables).slice(0, limit)
        vectors = matrix(table["vector"], len(table["vector"][0])).astype(np.float32)
    except (OSError, ValueError, IndexError) as error:
        raise InputError(f"{folder} is not a whole saved MLlib Word2VecModel: {str(error).splitlines()[0]}") from error
    return "mllib", _plain(table["word"].cast(pa.binary()).to_pylist(), vectors)


def import_embedding(source: Place, limit: int | None = None, member: str | None = None) -> Embedding:
    """Of a word that stands twice, the first vector counts."""
    if limit is not None and limit < 1:
        raise SettingError(f"--limit must be at least 1, not {limit}.")
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if (source / "metadata").exists():
        name, found = _read_mllib(source, limit)
    else:
        with opened(source, member) as stream:
            name, found = _read_stream(stream, limit or math.inf)
    firsts: dict[str, int] = {}
    for row, word in enumerate(found.words):
        firsts.setdefault(word.decode(errors="replace"), row)
    rows = list(firsts.values()) if len(firsts) < len(found.words) else slice(None)
    words, own_rows, ngrams = pa.array(list(firsts), pa.large_string()), found.own_rows[rows], found.ngrams
    vectors = fasttext.word_vectors(words, own_rows, ngrams) if ngrams else own_rows
    if not np.isfinite(vectors).all() or (ngrams and not np.isfinite(ngrams.vectors).all()):
        raise InputError(f"{source} holds numbers that are not finite.")
    imported = {
        "file": Path(source.path).name,
        "format": name,
        "repeated_words": len(found.words) - len(firsts),
        "repaired_words": sum("\ufffd" in word for word in firsts),
    }
    embedding = from_vectors(words, vectors, {"imported": imported}, found.counts[rows])
    if ngrams:
        embedding.info["settings"] = {"ngrams": list(ngrams.sizes), "buckets": ngrams.bucket_count}
        embedding.tables = {"input": row_table(own_rows), "ngrams": row_table(ngrams.vectors, "bucket", ngrams.buckets)}
    return embedding
