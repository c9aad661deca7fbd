"""Read another tool's vectors. The format is told from the content."""

import math
import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from spark_emb.embedding.matrices import row_table
from spark_emb.embedding.model import Embedding, from_vectors
from spark_emb.errors import InputError, SettingError
from spark_emb.formats import archives, binary, fasttext, mllib, spelling, text
from spark_emb.formats.streams import Stream
from spark_emb.storage import Place

Read = tuple[str, fasttext.Model]  # the format's name, and what the file holds

_OTHER_KINDS = {
    rb"(?s)(\x80[\x02-\x05]|ccopy_reg\n).{0,60}gensim\.": (
        "is a gensim model saved as a Python pickle, which is never opened here because it can run code. "
        "If you trust it, convert it with gensim: `model = gensim.utils.SaveLoad.load(FILE)`, then "
        '`getattr(model, "wv", model).save_word2vec_format("vectors.txt")`, and import vectors.txt'
    ),
    rb"\x80[\x02-\x05]|ccopy_reg\n|\([dl]p\d+\n": (
        "is a Python pickle, which is never opened here because it can run code. "
        "If you trust it, load it in Python, and write a line for each word: the word and its numbers"
    ),
    rb"\x93NUMPY": "is a NumPy array, which has no words. If gensim saved it, convert the model that lies beside it",
    rb"\xff\xfe|\xfe\xff": "is UTF-16 or UTF-32 text. Save it as UTF-8",
    rb"version https://git-lfs": "is a Git LFS pointer. Fetch the file itself with `git lfs pull`",
}


def _plain(words: list[bytes], vectors: np.ndarray) -> fasttext.Model:
    return fasttext.Model(words, np.zeros(len(words), np.int64), vectors, None)


def _is_text(start: bytes, dim: int) -> bool:
    """Whether what follows the first word is spelt out. Raw floats soon hold a byte that text never does."""
    spelt = re.fullmatch(rb"[ -~\t\r\n]*", start.partition(b" ")[2][: 4 * dim])
    return text.numbers_in_first_line(start) >= dim or bool(spelt)


def _refuse_other_kinds(stream: Stream, start: bytes) -> None:
    if packing := archives.packing_of(start):
        raise stream.fault(f"holds a further {packing} file. Unpack it, and import that")
    for signature, explanation in _OTHER_KINDS.items():
        if re.match(signature, start):
            raise stream.fault(explanation)


def _read_stream(stream: Stream, limit: float) -> Read:
    text.skip_bom(stream)
    start = stream.file.peek(1 << 20)
    if not start:
        raise stream.fault("is empty. Fetch or write it again")
    if fasttext.is_model(start):
        return "fasttext", fasttext.read(stream, limit)
    _refuse_other_kinds(stream, start)
    if not (header := text.HEADER.match(start)):
        if not (dim := text.dimension(start)):
            raise stream.fault("is not in the word2vec, GloVe or fastText format: it starts with no word and numbers")
        stream.check_shape(1, dim)
        return "glove", _plain(*text.read_lines(stream, dim, limit, is_dim_certain=False))
    count, dim = int(header[1]), int(header[2])
    stream.check_shape(count, dim)
    stream.exactly(header.end())
    rows = start[header.end() :]
    if _is_text(rows, dim):
        is_dim_certain = dim in text.numbers_in_first_lines(rows)
        name, found = "word2vec", _plain(*text.read_lines(stream, dim, limit, is_dim_certain))
    else:
        name, found = "word2vec-binary", _plain(*binary.read_rows(stream, int(min(count, limit)), dim))
    if len(found.words) != min(count, limit) or (limit > count and stream.file.read(64).strip()):
        raise stream.fault(f"is cut short or damaged: it does not hold the {count:,} vectors that its header promises")
    return name, found


def _read(source: Place, limit: int | None, member: str | None) -> Read:
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if not (source / "metadata").exists():
        with archives.opened(source, member, verify=limit is None) as stream:
            return _read_stream(stream, limit or math.inf)
    found = _plain(*mllib.read(source))
    if limit and limit < len(found.words):
        raise SettingError(
            f"{source} is an MLlib model, which does not record which words are frequent, "
            "so --limit would keep arbitrary ones. Leave out --limit."
        )
    return "mllib", found


def import_embedding(
    source: Place, limit: int | None = None, member: str | None = None, encoding: str = "utf-8"
) -> Embedding:
    """Of a word that stands twice, the first vector counts."""
    if limit is not None and limit < 1:
        raise SettingError(f"--limit must be at least 1, not {limit}.")
    spelling.check_encoding(encoding)
    name, found = _read(source, limit, member)
    if name == "mllib":
        encoding = "utf-8"  # as Parquet's strings always are
    spelt, cut_words = spelling.decode_words(found.words, encoding, str(source))
    firsts: dict[str, int] = {}
    for row, word in enumerate(spelt):
        firsts.setdefault(word, row)
    rows = list(firsts.values()) if len(firsts) < len(spelt) else slice(None)
    vectors, ngrams = fasttext.word_vectors(found)[rows], found.ngrams
    if not np.isfinite(vectors).all() or (ngrams and not np.isfinite(ngrams.vectors).all()):
        raise InputError(f"{source} holds numbers that are not finite.")
    # fastText hashed the n-grams' bytes, and an unseen word is looked up by its UTF-8.
    drops_ngrams = ngrams is not None and not spelling.is_utf8(encoding)
    imported = {
        "file": Path(source.path).name,
        "format": name,
        "repeated_words": len(spelt) - len(firsts),
        "repaired_words": cut_words,
        "dropped_ngrams": drops_ngrams,
    }
    words = pa.array(list(firsts), pa.large_string())
    embedding = from_vectors(words, vectors, {"imported": imported}, found.counts[rows])
    if ngrams and not drops_ngrams:
        embedding.info["settings"] = {"ngrams": list(ngrams.sizes), "buckets": ngrams.bucket_count}
        embedding.tables = {
            "input": row_table(found.own_rows[rows]),
            "ngrams": row_table(ngrams.vectors, "bucket", ngrams.buckets),
        }
    return embedding
