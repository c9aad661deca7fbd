"""The quality of every model and loss beside gensim's, which gets the better of its own rate and ours.

gensim takes about two hours in all, so its scores are kept in the work folder.
"""

import argparse
import json

import numpy as np

import spark_emb
from benchmarks import harness, peers, training
from benchmarks.harness import heading, row
from spark_emb.settings import Settings
from spark_emb.text.tokenizer import Tokenizer
from spark_emb.training.word2vec import default_rate

GENSIM_RATE = 0.025
MODELS = {"skipgram": {}} | training.MODELS
SHOWN = ("analogy", "MEN", "RW")
CLOSE = 0.005


def reviews():
    def write(file):
        for part in ("train", "test"):
            texts = harness.labelled(f"tasks/imdb-{part}.tsv.bz2", 1, 3)[1]
            file.writelines(" ".join(tokens).encode() + b"\n" for tokens in Tokenizer()(texts))

    return harness.cached("imdb-both-tokens.txt", write)


CORPORA = {
    "wikipedia-10": lambda: harness.first_lines(harness.wikipedia(), 0.25),
    "imdb": reviews,
    "wikipedia-41": harness.wikipedia,
}


def gensim_at(corpus, model, rate):
    def write(file):
        scores = peers.measure("gensim", CORPORA[corpus](), lr=rate, **MODELS[model])["scores"]
        file.write(json.dumps(scores).encode())

    return json.loads(harness.cached(f"gensim/{corpus}-{model}-{rate}.json", write).read_text())


def gensim_at_its_best(corpus, model):
    """Each score at whichever rate suits it."""
    our_rate = default_rate(Settings(**MODELS[model]))
    rates = {GENSIM_RATE, our_rate}
    if corpus == "wikipedia-41" and model.startswith("cbow"):  # at our rate it collapses on both smaller corpora
        rates = {GENSIM_RATE}
    runs = [gensim_at(corpus, model, rate) for rate in rates]
    return np.max([[scores[test] for test in SHOWN] for scores in runs], axis=0)


def ours(corpus, model, seed, **settings):
    settings = {"tokenizer": "whitespace", "seed": seed, **MODELS[model], **settings}
    scores = harness.scores(spark_emb.train(CORPORA[corpus](), quiet=True, **settings))
    return np.array([scores[test] for test in SHOWN])


def compare(corpus, model):
    theirs, runs = gensim_at_its_best(corpus, model), [ours(corpus, model, 1)]
    if (runs[0] - theirs < CLOSE).any():
        runs += [ours(corpus, model, seed) for seed in (2, 3)]
    cells = [f"{score:.3f} ({score - peer:+.3f})" for score, peer in zip(np.mean(runs, axis=0), theirs, strict=True)]
    row(corpus, f"`{model}`", len(runs), *cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", default=list(CORPORA))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    options = parser.parse_args()
    heading("Corpus", "Model", "Seeds", "Analogy (beside gensim)", "MEN", "Rare Words")
    for corpus_name in options.corpora:
        for model_name in options.models:
            compare(corpus_name, model_name)
