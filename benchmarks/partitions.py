"""Quality against the number of partitions, by default and with a plain mean; and the chart of it."""

import argparse
import itertools
from unittest import mock

import numpy as np

import spark_emb
from benchmarks import harness, training
from benchmarks.harness import TESTS, heading, row
from benchmarks.models import GLOVE

MODELS = training.MODELS | {
    "glove": GLOVE,
    "dbow": {"model": "doc2vec"},
    "dm": {"model": "doc2vec", "doc_mode": "dm"},
    "ngram-lm": {"model": "ngram-lm", "epochs": 1},
}


def trained(source, partitions, **settings):
    return spark_emb.train(source, partitions=partitions, quiet=True, **settings)


def plain_mean(partitions):
    """What the product would do without its rule."""

    def damp(sums, touched, work, spectrum):
        sums /= partitions

    return mock.patch("spark_emb.training.shards.damp", damp)


def emoji_accuracy(embedding):
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import scale

    splits, _ = harness.labelled("tweets/emoji.tsv.bz2", 0, 2)
    labels, texts = map(np.array, harness.labelled("tweets/emoji.tsv.bz2", 1, 2))
    features, train = scale(embedding.embed(texts.tolist()).astype(np.float64)), np.array(splits) == "train"
    return {
        "emoji": LogisticRegression(max_iter=100)
        .fit(features[train], labels[train])
        .score(features[~train], labels[~train])
    }


def compare(label, source, counts, seeds, score=harness.scores, **settings):
    results = {}
    for partitions in counts:
        models = [trained(source, partitions, seed=seed + 1, **settings) for seed in range(seeds)]
        scores = [score(model) for model in models]
        results[partitions] = {name: float(np.mean([each[name] for each in scores])) for name in scores[0]}
        cells = [f"{value:.3f} ({value / results[1][name]:.1%})" for name, value in results[partitions].items()]
        row(label, partitions, models[0].info["training"]["rounds"], models[0].info["training"]["redone"], *cells)
    return results


def chart(ours, mean, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(6, 3.2), layout="constrained")
    for label, scores, colour in (("spark-emb", ours, "#1565c0"), ("plain mean, once an epoch", mean, "#9e9e9e")):
        axes.plot(list(scores), list(scores.values()), "o-", label=label, color=colour)
    axes.set_xscale("log")
    axes.set_xticks(list(ours), map(str, ours))
    axes.minorticks_off()
    axes.set(xlabel="Partitions", ylabel="Analogy accuracy", ylim=(0, 0.62), title="41 million tokens of Wikipedia")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower left")
    figure.savefig(path, dpi=130)


def wikipedia(arguments):
    corpus = harness.wikipedia()
    heading("Corpus", "Partitions", "Rounds", "Rounds redone", *TESTS)
    ours = {
        count: scores["analogy"]
        for count, scores in compare("Wikipedia", corpus, arguments.counts, arguments.seeds).items()
    }
    if not arguments.chart:
        return
    mean = {1: ours[1]}
    for partitions in (count for count in arguments.counts if 1 < count <= 64):
        with plain_mean(partitions):
            scores = harness.scores(trained(corpus, partitions, rounds=1))
        mean[partitions] = scores["analogy"]
        row("Wikipedia, plain mean", partitions, 5, "", *scores.values())
    chart(ours, mean, arguments.chart)
    by_topic = sorted(corpus.open("rb"), key=lambda line: max(line.split(), key=len, default=b""))
    ordered = harness.cached("wikipedia-sorted.txt", lambda file: file.writelines(by_topic))
    row("Wikipedia, sorted by longest word", 16, "", "", *harness.scores(trained(ordered, 16)).values())


def models(arguments):
    heading("Model", "Partitions", "Rounds", "Rounds redone", *TESTS)
    for name in arguments.models:
        compare(
            name, harness.first_lines(harness.wikipedia(), arguments.share), (1, 16), arguments.seeds, **MODELS[name]
        )


def small(arguments):
    heading("Corpus", "Partitions", "Rounds", "Rounds redone", *TESTS)
    compare("IMDB", str(harness.data("tasks") / "imdb-*.tsv.bz2"), (1, 16), arguments.seeds)
    heading("Corpus", "Partitions", "Rounds", "Rounds redone", "Emoji accuracy")
    compare("Tweets", harness.data("tweets"), (1, 16), arguments.seeds, emoji_accuracy)


def extremes(arguments):
    heading("IMDB, 16 partitions", "Rounds redone", *TESTS)
    for name, value in itertools.chain(itertools.product(["dim"], (10, 300)), itertools.product(["lr"], (0.1, 0.2))):
        model = trained(str(harness.data("tasks") / "imdb-*.tsv.bz2"), 16, **{name: value})
        row(f"`--{name} {value}`", model.info["training"]["redone"], *harness.scores(model).values())


if __name__ == "__main__":
    tables = {table.__name__: table for table in (wikipedia, models, small, extremes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--counts", type=int, nargs="+", default=[1, 4, 16, 64, 256])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--share", type=float, default=1, help="Of Wikipedia, for the models' table.")
    parser.add_argument("--chart", help="Also train with a plain mean and on sorted text, and draw this file.")
    options = parser.parse_args()
    for table in options.tables:
        tables[table](options)
