"""Generated corpora whose words follow Zipf's law."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks import harness
from benchmarks.harness import WORK
from spark_emb.text.strings import buffers

FILES, DOCUMENT_TOKENS = 16, 100


def _documents(tokens, words, part, least_count):
    """One file's token arrays. Each word occurs `least_count` times in the corpus besides its random draws."""
    random = np.random.default_rng(part)
    certain = np.tile(np.arange(part, words, FILES), least_count)
    weights = np.cumsum(1 / np.arange(1, words + 1))
    drawn = np.searchsorted(weights, random.random(tokens // FILES - len(certain)) * weights[-1])
    ids = random.permutation(np.concatenate([certain, drawn]))
    spelt = pc.binary_join_element_wise("w", pa.array(ids).cast(pa.string()), "")
    return pa.ListArray.from_arrays(np.arange(0, len(ids) + 1, DOCUMENT_TOKENS, dtype=np.int32), spelt)


def _write_text(documents, file):
    lines = pc.binary_join_element_wise(pc.binary_join(documents, " "), "", "\n")
    data, offsets = buffers(lines)
    file.write(data[: offsets[-1]])


def _write_arrays(documents, file):
    pq.write_table(pa.table({"tokens": documents}), file)


def corpus(tokens, words, as_arrays=False, least_count=0):
    """A folder of text files, or of Parquet files of token arrays."""
    suffix, write = ("parquet", _write_arrays) if as_arrays else ("txt", _write_text)
    folder = f"zipf-{tokens}-{words}-{suffix}"
    for part in range(FILES):
        harness.cached(
            f"{folder}/{part}.{suffix}",
            lambda file, part=part: write(_documents(tokens, words, part, least_count), file),
        )
    return WORK / folder
