"""Train word embeddings on Spark, and use them with or without it."""

from spark_emb.api import load, train
from spark_emb.errors import SparkEmbError
from spark_emb.version import VERSION as __version__  # noqa: N811

__all__ = ["SparkEmbError", "__version__", "load", "train"]
