"""The Spark engine. Beside `spark_emb.ml`, only this folder imports pyspark."""
