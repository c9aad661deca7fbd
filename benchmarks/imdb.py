"""Sentiment accuracy on IMDB. Every choice is made on the training reviews, and only the best is tested."""

import functools

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import spark_emb
from benchmarks import harness
from benchmarks.harness import heading, row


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


def contrasted(train, test):
    """Weights each column by how unevenly the two classes use it, as in NBSVM (Wang and Manning 2012)."""
    labels = reviews("train")[1][: train.shape[0]]
    liked, disliked = (train[labels == label].sum(axis=0) + 1 for label in np.unique(labels))
    weights = sparse.diags_array(np.abs(np.log(liked / liked.sum() * disliked.sum() / disliked)))
    return train @ weights, test @ weights


PAIRS, DOC2VEC = {"phrases": True, "phrase_passes": 1}, {"model": "doc2vec", "epochs": 10}
BLOCKS = {
    "words": ("one-hot", {"epochs": 1, "min_count": 2}),
    "phrases": ("one-hot", {"epochs": 1, "min_count": 2, "phrase_threshold": 0, **PAIRS}),
    "doc2vec": ("document", DOC2VEC | {"sample": 1e-3}),
    "doc2vec of phrases": ("document", DOC2VEC | {"phrase_threshold": 1, **PAIRS}),
}


def best_features():
    blocks, labels = {}, reviews("train")[1]
    for name, (kind, settings) in BLOCKS.items():
        embedding = spark_emb.train(training_file(), quiet=True, **settings)
        blocks[name] = [sparse.csr_array(embedding.embed(reviews(part)[0], kind)) for part in ("train", "test")]

    def joined(names, contrast, pair):
        """`pair` makes the features to fit and to score from a block."""
        pairs = (contrasted(*pair(name)) if contrast and BLOCKS[name][0] == "one-hot" else pair(name) for name in names)
        return [normalize(sparse.hstack(list(map(normalize, side)), "csr")) for side in zip(*pairs, strict=True)]

    def validation(name, cut=20_000):
        return blocks[name][0][:cut], blocks[name][0][cut:]

    heading("IMDB features", "One-hot columns weighted", "Validation", "Test")
    choices = [(list(BLOCKS)[:count], contrast) for count in range(1, len(BLOCKS) + 1) for contrast in (False, True)]
    scores = [validated(sparse.vstack(joined(*choice, validation), "csr"), labels) for choice in choices]
    for (names, contrast), (score, strength) in zip(choices, scores, strict=True):
        tested = ""
        if (names, contrast) == choices[scores.index(max(scores))]:  # the simplest, in a tie
            train, test = joined(names, contrast, blocks.get)
            tested = fitted(train, labels, strength).score(test, reviews("test")[1])
        row(" + ".join(names), contrast, score, tested)


if __name__ == "__main__":
    best_features()
