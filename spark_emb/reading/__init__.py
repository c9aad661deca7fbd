"""From bytes to records, as Arrow batches. Nothing here knows of Spark."""
