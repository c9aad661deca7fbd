"""Related items: quality on a real shop's baskets, and the speed of sessions and of the table."""

import argparse
import functools
import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import spark_emb
from benchmarks import harness
from benchmarks.harness import WORK, best_of, compare, comparisons, heading, row
from spark_emb.embedding.model import from_vectors
from spark_emb.machine import usable_cores
from spark_emb.text.tokenizer import Tokenizer

COLUMNS = {"text_column": "StockCode", "group_by": "InvoiceNo"}
HELD_OUT_SHARE = 0.12


@functools.cache
def baskets():
    """The earlier and the later invoices' lines, without cancellations or repeats."""
    lines = pd.read_csv(harness.data("items/online-retail.csv.gz"), dtype=str, usecols=[0, 1, 4])
    lines = lines[~lines.InvoiceNo.str.startswith("C")].drop_duplicates(["InvoiceNo", "StockCode"])
    invoices = lines.groupby("InvoiceNo").InvoiceDate.min().sort_values(kind="stable").index
    is_later = lines.InvoiceNo.isin(invoices[int(len(invoices) * (1 - HELD_OUT_SHARE)) :])
    return lines[~is_later], lines[is_later]


def as_lists(lines):
    return lines.groupby("InvoiceNo", sort=False).StockCode.agg(list).tolist()


def hit_rate(words, scores):
    """As `evaluate` measures it, for a matrix of scores."""
    np.fill_diagonal(scores, -np.inf)
    best = {
        word: set(np.take(words, row)) for word, row in zip(words, np.argpartition(-scores, 10)[:, :10], strict=True)
    }
    pairs = [pair for basket in as_lists(baskets()[1]) for pair in itertools.pairwise(basket)]
    return float(np.mean([following in best.get(first, ()) for first, following in pairs]))


def counting(window):
    """Cosine of co-occurrence, in whole baskets or within a window."""
    from scipy.sparse import coo_array

    lines = baskets()[0]
    (items, words), (invoices, _) = pd.factorize(lines.StockCode), pd.factorize(lines.InvoiceNo)
    if window:
        counts = np.zeros((len(words), len(words)))
        for distance in range(1, window + 1):
            together = invoices[distance:] == invoices[:-distance]
            np.add.at(counts, (items[distance:][together], items[:-distance][together]), 1)
        counts += counts.T
    else:
        holds = coo_array((np.ones(len(items)), (invoices, items))).tocsr()
        counts = (holds.T @ holds).toarray()
    totals = np.sqrt(np.bincount(items))
    return hit_rate(list(words), counts / totals / totals[:, None])


def gensim_grid():
    """The best hit rates by its own cosine, and by the likelihood, which it does not offer."""
    from gensim.models import Word2Vec

    by_cosine, by_likelihood = [], []
    for window, exponent, sample in ((5, 0.75, 1e-3), (5, 0.75, 0), (10, 0.5, 0), (5, -0.5, 1e-3)):
        options = {"window": window, "ns_exponent": exponent, "sample": sample, "workers": usable_cores()}
        model = Word2Vec(as_lists(baskets()[0]), sg=1, epochs=10, **options)
        words, unit = model.wv.index_to_key, model.wv.get_normed_vectors()
        priors = exponent * np.log([model.wv.get_vecattr(word, "count") for word in words])
        by_cosine.append(hit_rate(words, unit @ unit.T))
        by_likelihood.append(hit_rate(words, model.wv.vectors @ model.syn1neg.T + priors))
    return max(by_cosine), max(by_likelihood)


def quality():
    earlier, later = baskets()
    model = spark_emb.train(earlier, quiet=True, **COLUMNS)
    together, similar = (spark_emb.evaluate(model, later, by=by, quiet=True) for by in ("together", "similar"))
    heading("Next item in later baskets", "Hit rate at 10")
    row("Most popular", together.popularity)
    row("Co-occurrence in a basket, cosine", counting(0))
    row("Co-occurrence within 5 lines, cosine", counting(5))
    for label, score in zip(("cosine", "likelihood"), gensim_grid(), strict=True):
        row(f"gensim, best of four settings, {label}", score)
    row("spark-emb, `--by similar`", similar.score)
    row("spark-emb", together.score)


def exact():
    import faiss

    comparisons()
    for count, dim in ((60_000, 128), (20_000, 300)):
        vectors = np.random.default_rng(0).standard_normal((count, dim), np.float32)
        from_vectors(pa.array(np.arange(count).astype(str)), vectors, {}).save(WORK / "model", overwrite=True)

        def flat_index(vectors=vectors):
            faiss.normalize_L2(vectors)
            index = faiss.IndexFlatIP(vectors.shape[1])
            index.add(vectors)
            index.search(vectors, 21)

        def ours():
            spark_emb.write_neighbors(WORK / "model", WORK / "table", overwrite=True, quiet=True)

        task = f"Top 20 of {count:,} generated vectors of dimension {dim}; ours with reading and writing"
        compare(task, "faiss `IndexFlatIP`", best_of(2, flat_index), best_of(2, ours))


def generated_shop(items, events):
    """Sessions of 20 that stray a little around a shelf. A fifth of the events are best sellers, by Zipf."""
    random, sessions = np.random.default_rng(0), events // 20
    places = random.integers(items, size=sessions).repeat(20)
    strays = np.rint(random.standard_cauchy(events) * 15).clip(-items, items).astype(np.int64)
    best_sellers = (items ** random.random(events)).astype(np.int64) * 7919
    ids = np.where(random.random(events) < 0.2, best_sellers, places + strays) % items
    return pa.table({"session": np.arange(sessions).repeat(20), "item": ids, "time": np.arange(events)})


def million():
    shop = harness.cached("shop.parquet", lambda file: pq.write_table(generated_shop(1_000_000, 30_000_000), file))
    columns = {"text_column": "item", "group_by": "session", "order_by": "time"}
    trained = harness.train(shop, name="shop", dim=128, min_count=1, **columns)
    heading("30 million generated events of a million items, dimension 128", "Seconds", "Peak GB", "Recall")
    row("`train`", trained.seconds, trained.peak, "")
    for by in ("similar", "together"):
        run = harness.command(
            "neighbors", WORK / "shop", "--all", "--json", "--overwrite", output=WORK / "table", by=by
        )
        row(f"`neighbors --all --by {by}`", run.seconds, run.peak, run.result["recall"])


def one_group():
    def write(file):
        schema = pa.schema({"user": pa.int64(), "item": pa.int64(), "time": pa.int64()})
        with pq.ParquetWriter(file, schema) as writer:
            for seed in range(100):
                random = np.random.default_rng(seed)
                columns = (
                    np.zeros(10**6, np.int64),
                    random.integers(10**4, size=10**6),
                    random.integers(10**9, size=10**6),
                )
                writer.write_table(pa.table(columns, schema=schema))

    columns = {"text_column": "item", "group_by": "user", "order_by": "time"}
    run = harness.train(harness.cached("one-group.parquet", write), epochs=1, dim=16, **columns)
    heading(
        "100 million generated events in one group, 1 epoch", "Seconds", "Of which grouping and counting", "Peak GB"
    )
    row("`train`", run.seconds, run.result["timings"]["count"], run.peak)


def integers():
    ids = (400_000 ** np.random.default_rng(0).random(5_000_000)).astype(np.int64)
    arrays = pa.ListArray.from_arrays(np.arange(0, len(ids) + 1, 100, dtype=np.int32), ids)
    words, tokenizer = arrays.cast(pa.list_(pa.string())), Tokenizer("whitespace")
    comparisons()
    seconds = [best_of(3, lambda batch=batch: tokenizer.tokens(batch).counts()) for batch in (words, arrays)]
    compare("Count 5 million generated integer ids", "the same as words", *seconds)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (quality, exact, million, one_group, integers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    for name in parser.parse_args().tables:
        tables[name]()
