"""The Spark engine. Beside `spark_emb.ml`, only this folder imports pyspark."""

import warnings

# pyspark says this on any use of Arrow. The jobs hand it only Arrow's batches, never a frame of pandas.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
