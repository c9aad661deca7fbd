"""Whole commands beside the fastest trainers in C++, at equal settings. Build those outside the project."""

import argparse

import spark_emb
from benchmarks import harness
from benchmarks.harness import TESTS, WORK, heading, row
from spark_emb.machine import usable_cores

VECTORS = WORK / "peer.vec"


def pword2vec(program, corpus):
    settings = {"size": 100, "window": 5, "negative": 5, "sample": 1e-4, "iter": 5, "min-count": 5, "binary": 1}
    settings |= {"train": corpus, "output": VECTORS, "threads": usable_cores(), "debug": 0}
    flags = [item for name, value in settings.items() for item in (f"-{name}", value)]
    return harness.timed(program, *flags, OPENBLAS_NUM_THREADS="1")


def koan(program, corpus):
    settings = {
        "dim": 100,
        "context_size": 5,
        "negatives": 5,
        "downsample_threshold": 1e-4,
        "epochs": 5,
        "min_count": 5,
    }
    settings |= {"files": corpus, "embedding_path": VECTORS, "threads": usable_cores()}
    settings |= {"cbow": "true", "learning_rate": 0.075}  # as its help advises for CBOW
    return harness.timed(program, *harness.flags(settings), "--no-progress")


def beside(peer, program, model):
    corpus = harness.wikipedia()
    theirs = peer(program, corpus)
    row(peer.__name__, theirs.seconds, "", *harness.scores(spark_emb.import_vectors(VECTORS)).values())
    ours = harness.train(corpus, model=model)
    scores = harness.scores(spark_emb.load(WORK / "model"))
    row(f"spark-emb, `{model}`", ours.seconds, theirs.seconds / ours.seconds, *scores.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pword2vec", metavar="PROGRAM", help="IntelLabs/pWord2Vec, built on OpenBLAS.")
    parser.add_argument("--koan", metavar="PROGRAM", help="bloomberg/koan.")
    options = parser.parse_args()
    heading("Wikipedia", "Whole command, s", "Times the peer", *TESTS)
    if options.pword2vec:
        beside(pword2vec, options.pword2vec, "skipgram")
    if options.koan:
        beside(koan, options.koan, "cbow")
