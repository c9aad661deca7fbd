"""Training speed and quality beside gensim, fastText and MLlib."""

import argparse
import itertools
from collections import Counter
from pathlib import Path

import spark_emb
from benchmarks import harness, peers
from benchmarks.harness import TESTS, WORK, heading, row

COLUMNS = ("Million tokens/s", "Times the peer", "Whole run, s", "Times the peer", "Peak GB", *TESTS)


def token_count(corpus):
    return sum(len(line.split()) for line in corpus.open("rb"))


def show_peer(label, peer, corpus, **settings):
    result = peers.measure(peer, corpus, **settings)
    result["rate"] = token_count(corpus) * settings.get("epochs", 5) / result["training"]
    row(label, result["rate"] / 1e6, "", result["whole"], "", result["peak"], *result["scores"].values())
    return result


def show_ours(label, peer, corpus, **settings):
    run = harness.train(corpus, **settings)
    rate, scores = harness.tokens_per_second(run), harness.scores(spark_emb.load(WORK / "model"))
    row(label, rate / 1e6, rate / peer["rate"], run.seconds, peer["whole"] / run.seconds, run.peak, *scores.values())


def headline(corpus):
    heading("Skip-gram", *COLUMNS)
    gensim = show_peer("gensim", "gensim", corpus)
    show_ours("spark-emb", gensim, corpus)
    show_ours("spark-emb, on Spark", gensim, corpus, engine="spark")
    show_ours("spark-emb, 1 thread", gensim, corpus, threads=1)
    show_ours("spark-emb, 16 partitions", gensim, corpus, partitions=16)


def wider(corpus):
    heading("Skip-gram", *COLUMNS)
    gensim = show_peer("gensim, dimension 300, 1 epoch", "gensim", corpus, dim=300, epochs=1)
    show_ours("spark-emb, dimension 300, 1 epoch", gensim, corpus, dim=300, epochs=1)


def slow_peers(corpus):
    corpus = harness.first_lines(corpus, 0.1)
    heading("A tenth of the corpus, 1 epoch", *COLUMNS)
    show_ours("spark-emb", show_peer("fastText", "fasttext", corpus, epochs=1), corpus, epochs=1)
    corpus = harness.first_lines(corpus, 0.02)
    frequent = {word for word, _ in Counter(corpus.read_bytes().split()).most_common(5000)}
    lines = (b" ".join(filter(frequent.__contains__, line.split())) + b"\n" for line in corpus.open("rb"))
    corpus = harness.cached(f"{corpus.stem}-5000.txt", lambda file: file.writelines(lines))
    settings = {"loss": "softmax", "epochs": 1, "min_count": 1}
    heading("Full softmax, 5,000 words, 1 epoch of 0.2% of the corpus", *COLUMNS)
    show_ours("spark-emb", show_peer("fastText", "fasttext", corpus, **settings), corpus, **settings)


def mllib(corpus):
    heading("Skip-gram, tree loss", *COLUMNS)
    show_ours("spark-emb", show_peer("MLlib", "mllib", corpus), corpus, loss="hs")


MODELS = {
    "cbow": {"model": "cbow"},
    "skipgram-hs": {"loss": "hs"},
    "cbow-hs": {"model": "cbow", "loss": "hs"},
    "skipgram-ngrams": {"ngrams": (3, 6)},
    "cbow-ngrams": {"model": "cbow", "ngrams": (3, 6)},
}


def model(name, corpus):
    heading(name, *COLUMNS)
    gensim = show_peer("gensim", "gensim", corpus, **MODELS[name])
    show_ours("spark-emb", gensim, corpus, **MODELS[name])
    show_ours("spark-emb, 16 partitions", gensim, corpus, partitions=16, **MODELS[name])


def settings(corpus):
    """gensim's rate does not depend on the corpus's length, so it gets a tenth; we get all of it."""
    heading("Skip-gram, 1 epoch", "Million tokens/s", "gensim", "Times gensim")
    part = harness.first_lines(corpus, 0.1)
    varied = {"negatives": (2, 10, 15), "window": (2, 10), "dim": (50, 300)}
    for name, value in itertools.chain.from_iterable(itertools.product([name], varied[name]) for name in varied):
        gensim = token_count(part) / peers.measure("gensim", part, epochs=1, **{name: value})["training"]
        ours = harness.tokens_per_second(harness.train(corpus, epochs=1, **{name: value}))
        row(f"`--{name} {value}`", ours / 1e6, gensim / 1e6, ours / gensim)


if __name__ == "__main__":
    tables = {"headline": headline, "wider": wider, "peers": slow_peers, "mllib": mllib, "settings": settings}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"Of {', '.join([*tables, *MODELS])}. Default: all.")
    parser.add_argument("--corpus", type=Path, help="A text file, one document to a line. Default: Wikipedia.")
    parser.add_argument("--share", type=float, default=1, help="Use only this share of its lines.")
    arguments = parser.parse_args()
    text = harness.first_lines(arguments.corpus or harness.wikipedia(), arguments.share)
    harness.train(
        harness.first_lines(text, 0.02), partitions=2, threads=2, epochs=1, rounds=2, ngrams=(3, 3)
    )  # compiles
    for table in arguments.tables or [*tables, *MODELS]:
        tables[table](text) if table in tables else model(table, text)
