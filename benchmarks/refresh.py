"""Train on 70% of Wikipedia, refresh ten times with 3%, and see what consumers would."""

import argparse
import re
import shutil
import time

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import spark_emb
from benchmarks import harness
from benchmarks.harness import TESTS, WORK, heading, row
from spark_emb.lake.store import Store
from spark_emb.storage import locate

LAKE = WORK / "lake"


def part(start, stop):
    lines = harness.wikipedia().read_text().splitlines()
    return lines[int(start * len(lines)) : int(stop * len(lines))]


def refresh(store, name, lines, **settings):
    (LAKE / f"{name}.txt").write_text("\n".join(lines))
    return spark_emb.refresh(LAKE / f"{name}.txt", LAKE / store, name, quiet=True, **settings)


def branch(name):
    shutil.copytree(LAKE / "first", LAKE / name)
    return LAKE / name


def imdb_accuracies(first, last):
    (labels, texts), (answers, tests) = (
        harness.labelled(f"tasks/imdb-{name}.tsv.bz2", 1, 3) for name in ("train", "test")
    )
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(first.embed(texts), labels)
    return [classifier.score(model.embed(tests), answers) for model in (first, last)]


def ten_days():
    store, first = branch("days"), spark_emb.load(LAKE / "first")
    heading(
        "Version", "Status", "Rounds redone", "Cosine with the last", "Order signal", "Topic signal", "Words", *TESTS
    )
    row("70%", "", "", "", "", "", len(first), *harness.scores(first).values())
    for day in range(10):
        outcome, last = (
            refresh("days", f"day{day + 1}", part(0.7 + 0.03 * day, 0.73 + 0.03 * day)),
            spark_emb.load(store),
        )
        measures = [outcome["measures"][name] for name in ("cosine", "order_signal", "topic_signal")]
        row(
            outcome["version"],
            outcome["status"],
            last.info["training"]["redone"],
            *measures,
            len(last),
            *harness.scores(last).values(),
        )
    full = spark_emb.train(harness.wikipedia(), quiet=True)
    row("Retrained on all", "", "", "", "", "", len(full), *harness.scores(full).values())
    heading("Measure", "Value")
    row("Median cosine, first to last", spark_emb.compare(first, last).cosine)
    row(
        "IMDB accuracy with the first, and with the last unrefitted",
        "{:.4f}, {:.4f}".format(*imdb_accuracies(first, last)),
    )


def noise():
    heading("The same day under three seeds", "Cosine with the last", *TESTS)
    for seed in (1, 2, 3):
        store = branch(f"seed{seed}")
        outcome = refresh(store.name, "day", part(0.7, 0.73), seed=seed)
        row(seed, outcome["measures"]["cosine"], *harness.scores(spark_emb.load(store)).values())


def planted():
    store, day, random = branch("planted"), part(0.7, 0.73), np.random.default_rng(0)
    changed = [re.sub(r"\bgreen\b", "zorbish", re.sub(r"\bking\b", "banana", line)) for line in day]
    refresh("planted", "planted", changed)
    moved = [word for word, _ in spark_emb.compare(LAKE / "first", store).moved]
    heading("Case", "Result")
    row("`king` replaced by `banana`: moved most", " ".join(moved))
    row(
        "`green` replaced by the new `zorbish`: nearest",
        " ".join(word for word, _ in spark_emb.load(store).neighbors("zorbish", 6)),
    )
    day = part(0.73, 0.76)
    cases = {
        "shuffled-within": [" ".join(random.permutation(line.split())) for line in day],
        "shuffled-across": [
            " ".join(line) for line in np.array_split(random.permutation(" ".join(day).split()), len(day))
        ],
        "near-empty": day[:100],
    }
    for name, lines in cases.items():
        outcome = refresh("planted", name, lines)
        row(name, f"{outcome['status']}: {' '.join(outcome['reasons'])}")


def hundred():
    store = branch("hundred")
    heading("Refreshes of 0.3%", "Promoted", "Words", "Median norm", *TESTS)
    promoted = 0
    for day, lines in enumerate([None, *np.array_split(np.array(part(0.7, 1), object), 100)]):
        if day:
            promoted += refresh("hundred", f"small{day}", lines)["status"] == "promoted"
            Store(locate(store)).prune(1)
        if day % 25 == 0:
            model = spark_emb.load(store)
            row(
                day,
                promoted,
                len(model),
                float(np.median(np.linalg.norm(model.vectors, axis=1))),
                *harness.scores(model).values(),
            )


def year():
    """Every night is given the whole lake. The vocabulary is capped, so that only the history grows."""
    heading("Night", "Files in the lake", "Records trained before", "Seconds, median of five nights")
    lines, files, seconds = part(0, 1), 4, []
    each = len(lines) // (366 * files)
    for night in range(366):
        (folder := LAKE / f"year/night={night}").mkdir(parents=True)
        for number in range(files):
            first = (night * files + number) * each
            (folder / f"{number}.txt").write_text("\n".join(lines[first : first + each]))
        start = {
            "init": True,
            "max_vocab": 2000,
            "dim": 32,
            "epochs": 1,
            "pending_days": 0,
            "max_lost": 1,
            "min_cosine": -1,
        }
        began = time.perf_counter()
        outcome = spark_emb.refresh(
            LAKE / "year", LAKE / "of-a-year", f"n{night}", quiet=True, **({} if night else start | {"min_signal": 0})
        )
        seconds.append(time.perf_counter() - began)
        assert outcome["status"] == "promoted", outcome
        if night in (10, 365):
            row(night, files * (night + 1), night * files * each, float(np.median(seconds[-5:])))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (ten_days, noise, planted, hundred, year)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    chosen = parser.parse_args().tables
    shutil.rmtree(LAKE, ignore_errors=True)
    LAKE.mkdir(parents=True)
    if chosen != ["year"]:
        refresh("first", "first", part(0, 0.7), init=True)
    for name in chosen:
        tables[name]()
