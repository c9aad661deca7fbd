"""`from spark_emb.ml import Word2Vec` stands in for `from pyspark.ml.feature import Word2Vec`."""

from spark_emb.spark.ml import Word2Vec, Word2VecModel

__all__ = ["Word2Vec", "Word2VecModel"]
