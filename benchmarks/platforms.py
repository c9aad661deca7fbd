"""Spark Connect beside a classic session, and a cold container beside a warm one. The second needs `make dist`."""

import argparse
import sys
import tarfile
import tempfile
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import WORK, heading, row
from tests.connect.server import connect_server


def connect():
    """Each runs twice, since a server has served before, and the faster counts."""
    heading("Wikipedia on `local[2]`", "Whole command, s", "Without the session's start, s")
    with tempfile.TemporaryDirectory() as folder, connect_server(Path(folder)) as address:
        for label, master in (("Classic", "local[2]"), ("Spark Connect", address)):
            run = min((harness.train(harness.wikipedia(), master=master) for _ in range(2)), key=lambda r: r.seconds)
            row(label, run.seconds, run.seconds - run.result["timings"]["start"])


def cold():
    heading("A job from the packed archive, on the sonnets", "Cold, s", "Warm, s", "Kernels compiled")
    with tempfile.TemporaryDirectory() as folder, tarfile.open("dist/spark-emb-env.tar.gz") as archive:
        archive.extractall(folder, filter="tar")
        command = f"{folder}/bin/python", "-P", "-m", "spark_emb", "train", harness.data("tasks/sonnets.txt")
        for label, cpu, features in (("AVX2", "x86-64-v3", "+avx2"), ("This CPU's choice", "", "")):
            cache = Path(folder, f"cache-{cpu}")
            environment = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(cache)}
            environment |= {"SPARK_EMB_PYTHON": sys.executable, "PYTHONPATH": ""}
            runs = [harness.timed(*command, "--output", WORK / "model", "--overwrite", **environment) for _ in range(2)]
            row(label, *(run.seconds for run in runs), len(list(cache.rglob("*.nbc"))))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (connect, cold)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    for name in parser.parse_args().tables:
        tables[name]()
