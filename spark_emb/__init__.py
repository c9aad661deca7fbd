"""Train word embeddings on Spark, and use them with or without it."""

from spark_emb.api import (
    compare,
    embed,
    evaluate,
    export_vectors,
    forget,
    import_vectors,
    load,
    load_elmo,
    load_transformer,
    refresh,
    train,
    write_neighbors,
)
from spark_emb.errors import SparkEmbError

__all__ = [
    "SparkEmbError",
    "compare",
    "embed",
    "evaluate",
    "export_vectors",
    "forget",
    "import_vectors",
    "load",
    "load_elmo",
    "load_transformer",
    "refresh",
    "train",
    "write_neighbors",
]
