"""Compile the kernels for AVX2 and AVX-512, on a machine that need have neither.

usage: python tools/precompile.py LIBRARIES KERNELS

Small jobs show which kernels are called with which types. Those are then compiled for each CPU, and never run.
"""

import gzip
import importlib
import json
import os
import pickle
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

TARGETS = {"x86-64-v3": "+avx2", "x86-64-v4": "+avx512f"}  # as the launcher in pack.py names them
KEPT = Path(".cache/kernels").resolve()  # so that packing again compiles only what has changed
MODELS = [
    {"loss": "hs", "phrases": True},
    {"ngrams": (3, 4), "tokenizer": "keras"},
    {"model": "glove", "tokenizer": "whitespace"},
    {"model": "doc2vec"},
    {"model": "ngram-lm", "holdout": 0.1},
]


def run_every_job(folder):
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    import spark_emb

    numbers = np.random.default_rng(0).integers(20, size=(2000, 10)) + 20 * (np.arange(2000)[:, None] % 5)
    texts = [" ".join(f"wörd{number}" for number in row) for row in numbers]
    tweets = [{"id": n, "id_str": str(n), "text": text, "user": {}, "retweet_count": 0} for n, text in enumerate(texts)]
    (folder / "a.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, tweets)).encode()))
    (folder / "a.txt").write_text("\n".join(texts))
    (folder / "a.csv").write_text("\n".join(["id,text", *(f"{n},{text}" for n, text in enumerate(texts))]))
    pq.write_table(pa.table({"tokens": numbers.tolist()}), folder / "a.parquet")
    common = {"quiet": True, "engine": "process", "overwrite": True}
    small = common | {"dim": 8, "epochs": 2, "sample": 0}
    for layout in ({"partitions": 1, "threads": 2}, {"partitions": 2, "rounds": 1}):
        for model in MODELS:
            spark_emb.train(folder / "a.txt", folder / "model", **small | layout | model)
            spark_emb.embed(folder / "model", folder / "a.txt", folder / "table", **common)
        for ngrams in ((0, 0), (3, 4)):
            store = folder / f"store-{layout['partitions']}-{ngrams[0]}"
            spark_emb.refresh(folder / "a.jsonl.gz", store, "first", init=True, ngrams=ngrams, **small | layout)
            spark_emb.refresh(folder / "a.csv", store, "second", **common | layout)
    spark_emb.train(folder / "a.parquet", folder / "model", **small)
    for kind in ("mean", "sequence", "tfidf"):
        spark_emb.embed(folder / "model", folder / "a.parquet", folder / "table", as_=kind, **common)
    events = pa.table({"user": np.arange(numbers.size) // 10, "item": numbers.ravel()})
    pq.write_table(events, folder / "events.parquet")
    spark_emb.train(folder / "events.parquet", folder / "model", text_column="item", group_by="user", **small)
    for by in ("similar", "together"):
        spark_emb.write_neighbors(folder / "model", folder / "neighbors", by=by, **common)


def record(calls_file):
    from numba.core.dispatcher import Dispatcher

    with tempfile.TemporaryDirectory() as folder:
        run_every_job(Path(folder))
    calls = [
        (module_name, name, signature)
        for module_name, module in list(sys.modules.items())
        if module_name.startswith("spark_emb.")
        for name, value in vars(module).items()
        if isinstance(value, Dispatcher) and value.__module__ == module_name and value.stats.cache_path
        for signature in value.signatures
    ]
    Path(calls_file).write_bytes(pickle.dumps(calls))


def compile_calls(calls_file):
    """Prints the folders that it filled."""
    for module_name, name, signature in pickle.loads(Path(calls_file).read_bytes()):
        kernel = getattr(importlib.import_module(module_name), name)
        kernel.compile(signature)
        print(kernel.stats.cache_path)


def main(libraries, kernels):
    Path(kernels).mkdir()
    if platform.machine() != "x86_64":
        return
    environment = os.environ | {"PYTHONPATH": libraries}
    with tempfile.NamedTemporaryFile() as calls:
        subprocess.run([sys.executable, __file__, "record", calls.name], env=environment, check=True)
        compilers = [
            subprocess.Popen(
                [sys.executable, __file__, "compile", calls.name],
                env=environment | {"NUMBA_CACHE_DIR": str(KEPT), "NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features},
                stdout=subprocess.PIPE,
                text=True,
            )
            for cpu, features in TARGETS.items()
        ]
        folders = {line for compiler in compilers for line in compiler.communicate()[0].splitlines()}
    if any(compiler.returncode for compiler in compilers):
        sys.exit("The kernels did not compile.")
    for folder in folders:
        shutil.copytree(folder, Path(kernels, Path(folder).name))


if __name__ == "__main__":
    steps = {"record": record, "compile": compile_calls}
    steps[sys.argv[1]](sys.argv[2]) if sys.argv[1] in steps else main(*sys.argv[1:])
