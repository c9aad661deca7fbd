"""The embedded Spark's worker daemon. It imports once, before forking, what each worker would take a second to."""

import gc
import importlib
import importlib.machinery
import sys

if __name__ == "__main__":
    # Spark puts a zip of pyspark first, which has no bytecode and is read again by every task.
    unzipped = [entry for entry in sys.path if not entry.endswith((".zip", ".jar"))]
    if all(importlib.machinery.PathFinder.find_spec(name, unzipped) for name in ("pyspark", "py4j")):
        sys.path[:] = unzipped
    sys.path_importer_cache.clear()
    for module in ("pyspark.worker", "pandas", "spark_emb.pipeline.train", "spark_emb.engines.spark.datasets"):
        importlib.import_module(module)
    importlib.import_module("numba.core.registry").cpu_target.target_context.refresh()
    gc.freeze()  # a worker collects garbage after every task
    importlib.import_module("pyspark.daemon").manager()
