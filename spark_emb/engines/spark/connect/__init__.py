"""The engine for Spark Connect, which has only DataFrames: no SparkContext, no RDDs and no Java on this side."""
