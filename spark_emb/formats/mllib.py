"""The folder of a saved MLlib Word2VecModel. Its rows come from a hash map, and it keeps no counts."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spark_emb.embedding.matrices import matrix
from spark_emb.errors import InputError
from spark_emb.storage import Place


def read(folder: Place) -> tuple[list[bytes], np.ndarray]:
    tables = []
    try:
        for name in (folder / "data").names():
            if name.endswith(".parquet"):
                with (folder / "data" / name).reading() as local:
                    tables.append(pq.read_table(local, columns=["word", "vector"]))
        table = pa.concat_tables(tables)
        vectors = matrix(table["vector"], len(table["vector"][0])).astype(np.float32)
    except OSError, ValueError, IndexError:
        raise InputError(
            f"{folder} is not a whole saved MLlib Word2VecModel: its folder `data` has no readable Parquet files "
            "of words and vectors. Of a saved pipeline, import the Word2Vec folder under `stages`."
        ) from None
    return table["word"].cast(pa.binary()).to_pylist(), vectors
