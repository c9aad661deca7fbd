"""Sentiment accuracy on IMDB. Every choice is made on the training reviews, and the test reviews are scored once."""

import functools
import itertools

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import spark_emb
from benchmarks import harness
from benchmarks.harness import WORK, heading, row


@functools.cache
def reviews(part):
    """Texts and labels, sorted by id, which keeps the reviews of one film together."""
    ids, texts = harness.labelled(f"tasks/imdb-{part}.tsv.bz2", 0, 3)
    labels, _ = harness.labelled(f"tasks/imdb-{part}.tsv.bz2", 1, 3)
    order = np.argsort([int("".join(filter(str.isdigit, name.split("_")[0]))) for name in ids], kind="stable")
    return [texts[i] for i in order], np.array(labels)[order]


def training_file():
    return harness.cached("imdb-train.txt", lambda file: file.write("\n".join(reviews("train")[0]).encode()))


def fitted(features, labels, strength):
    return LogisticRegression(C=strength, max_iter=1000).fit(features, labels)


def validated(features, labels):
    """The best accuracy on the last fifth of the training set, and the C that gave it."""
    cut = len(labels) * 4 // 5
    return max((fitted(features[:cut], labels[:cut], c).score(features[cut:], labels[cut:]), c) for c in (1, 10, 100))


def accuracy(train, test, every=1):
    """Of logistic regression on the features of every so many reviews, scaled to length 1."""
    train, test, labels = normalize(train), normalize(test), reviews("train")[1][::every]
    return fitted(train, labels, validated(train, labels)[1]).score(test, reviews("test")[1][::every])


def accuracy_of(embed, every=1):
    return accuracy(*(embed(reviews(part)[0][::every]) for part in ("train", "test")), every)


def best_features():
    trained = {
        "words": {"epochs": 1, "min_count": 2},
        "phrases": {"epochs": 1, "min_count": 2, "phrase_passes": 1, "phrase_threshold": 0},
        "doc2vec": {"model": "doc2vec", "epochs": 10},
    }
    blocks = {}
    for name, settings in trained.items():
        harness.train(training_file(), *["--phrases"] * (name == "phrases"), **settings)
        embedding = spark_emb.load(WORK / "model")
        for kind in ["document"] if name == "doc2vec" else ["tfidf", "one-hot"]:
            parts = (normalize(embedding.embed(reviews(part)[0], kind)) for part in ("train", "test"))
            blocks[f"{name} {kind}"] = [sparse.csr_array(part) for part in parts]

    def joined(names, part):
        return normalize(sparse.hstack([blocks[name][part] for name in names], "csr"))

    heading("IMDB features", "Validation", "Test")
    choices = [[name] for name in blocks] + [
        [f"words {first}", f"phrases {second}", *more]
        for first, second in itertools.product(["tfidf", "one-hot"], repeat=2)
        for more in ([], ["doc2vec document"])
    ]
    scores = [validated(joined(names, 0), reviews("train")[1])[0] for names in choices]
    for names, score in zip(choices, scores, strict=True):
        row(" + ".join(names), score, accuracy(joined(names, 0), joined(names, 1)) if score == max(scores) else "")


if __name__ == "__main__":
    best_features()
