"""The settings that follow a small corpus, beside a grid of others. Also what conf/tweets.toml gains."""

import argparse
import functools
import itertools

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import spark_emb
from benchmarks import harness, items
from benchmarks.harness import heading, row

GRID = [{"sample": sample, "epochs": epochs} for sample, epochs in itertools.product((0, 1e-3, 1e-4), (5, 20, 50))]


def trained(source, **settings):
    return spark_emb.train(source, quiet=True, **settings)


def spam(lines, **settings):
    """F1 from mean vectors, over five folds of all the messages."""
    labels, texts = harness.labelled("tasks/sms-spam.tsv", 0, 1)
    features = trained(texts[:lines], **settings).embed(texts)
    classifier = LogisticRegression(C=10, max_iter=1000)
    return cross_val_score(classifier, features, np.equal(labels, "spam"), scoring="f1").mean()


def emoji(lines, **settings):
    """Accuracy from mean vectors, fitted on the training split and scored on the others."""
    splits, _ = harness.labelled("tweets/emoji.tsv.bz2", 0, 2)
    labels, texts = map(np.array, harness.labelled("tweets/emoji.tsv.bz2", 1, 2))
    features, is_training = trained(texts[:lines].tolist(), **settings).embed(texts.tolist()), np.equal(splits, "train")
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=100))
    classifier.fit(features[is_training], labels[is_training])
    return classifier.score(features[~is_training], labels[~is_training])


def similarity(share, **settings):
    return harness.scores(trained(harness.first_lines(harness.wikipedia(), share), **settings))["MEN"]


def next_item(lines, **settings):
    earlier, later = items.baskets()
    return spark_emb.evaluate(trained(earlier[-lines:], **items.COLUMNS, **settings), later, quiet=True).score


TASKS = {
    "sms-small": ("SMS, 20,000 tokens: spam F1", functools.partial(spam, 1300)),
    "sms": ("SMS, 87,000 tokens: spam F1", functools.partial(spam, None)),
    "tweets-small": ("Tweets, 120,000 tokens: emoji accuracy", functools.partial(emoji, 10_000)),
    "tweets": ("Tweets, 1.2 million tokens: emoji accuracy", functools.partial(emoji, None)),
    "wikipedia": ("Wikipedia, 2 million tokens: MEN", functools.partial(similarity, 0.05)),
    "baskets-small": ("Baskets, 30,000 events: hit rate", functools.partial(next_item, 30_000)),
    "baskets": ("Baskets, 450,000 events: hit rate", functools.partial(next_item, 10**6)),
}


def defaults(names):
    heading("Corpus and measure", "No flags", "Best of nine", "That is", "`--sample 1e-4 --epochs 5`")
    for label, score in map(TASKS.get, names):
        scores = [score(**settings) for settings in GRID]
        best = " ".join(harness.flags(GRID[np.argmax(scores)]))
        row(label, score(), max(scores), f"`{best}`", scores[GRID.index({"sample": 1e-4, "epochs": 5})])


def profile():
    heading("100,000 tweets", "Emoji accuracy, three seeds")
    for label, settings in (("No flags", {}), ("`conf/tweets.toml`", {"config": "conf/tweets.toml"})):
        row(label, ", ".join(f"{emoji(None, seed=seed, **settings):.3f}" for seed in (4, 5, 6)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--profile", action="store_true", help="Measure conf/tweets.toml instead.")
    options = parser.parse_args()
    if options.profile:
        profile()
    else:
        defaults(options.tasks)
