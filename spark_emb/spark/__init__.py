"""Everything that touches pyspark."""
