"""Queries, files and features beside their peers."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from gensim.models import KeyedVectors
from pyspark.ml import feature
from sklearn.feature_extraction.text import TfidfVectorizer

import spark_emb
import spark_emb.ml
from benchmarks import harness
from benchmarks.harness import WORK, best_of, compare, comparisons
from spark_emb.embedding.model import from_vectors
from spark_emb.engines.spark.session import start_embedded
from spark_emb.settings import Settings


def files_and_queries():
    vectors = np.random.default_rng(0).normal(0, 0.1, (100_000, 300)).astype(np.float32).round(4)
    ours, model, vec = (
        from_vectors(pa.array([f"w{n}" for n in range(100_000)]), vectors, {}),
        WORK / "wide",
        WORK / "wide.vec",
    )
    ours.save(model, overwrite=True)
    peer = KeyedVectors(300)
    peer.add_vectors(ours.words, vectors)
    words = ours.words[::100]
    for task, chosen, times in (("Neighbours of 1,000 words", words, 2), ("Neighbours of one word", words[:1], 50)):
        theirs = best_of(times, lambda chosen=chosen: [peer.most_similar(word) for word in chosen])
        compare(task, "gensim", theirs, best_of(times, lambda chosen=chosen: ours.neighbors(chosen)))
    theirs = best_of(1, lambda: peer.save_word2vec_format(str(vec)))
    compare(
        "Export a `.vec`", "gensim", theirs, best_of(2, lambda: spark_emb.export_vectors(ours, "fasttext", vec, True))
    )
    theirs = best_of(1, lambda: KeyedVectors.load_word2vec_format(vec))
    compare("Import it", "gensim", theirs, best_of(2, lambda: spark_emb.import_vectors(vec)))
    peer.save(str(WORK / "wide.kv"))
    script = f"from gensim.models import KeyedVectors as K; K.load('{WORK}/wide.kv').most_similar('w1')"
    theirs = min(harness.timed(sys.executable, "-c", script).seconds for _ in range(3))
    compare(
        "Load and answer one query, whole process",
        "gensim",
        theirs,
        min(harness.command("neighbors", model, "w1").seconds for _ in range(3)),
    )


def mean_vectors(spark):
    _, tweets = harness.labelled("tweets/emoji.tsv.bz2", 1, 2)
    for copy in range(10):
        harness.cached(f"tweets/{copy}.parquet", lambda file: pq.write_table(pa.table({"text": tweets}), file))
    million, once = spark.read.parquet(str(WORK / "tweets")), spark.read.parquet(str(WORK / "tweets/0.parquet"))
    split = feature.RegexTokenizer(inputCol="text", outputCol="words", pattern=r"\W+")
    peer = feature.Word2Vec(inputCol="words", outputCol="features").fit(split.transform(once))
    ours = spark_emb.ml.Word2Vec(inputCol="text", outputCol="features", maxIter=1).fit(once)

    def seconds(frame):
        return best_of(3, lambda: frame.write.format("noop").mode("overwrite").save())

    theirs = seconds(peer.transform(split.transform(million)))
    compare("Mean vectors of a million tweets, Spark ML", "MLlib", theirs, seconds(ours.transform(million)))
    compare("The same, `spark_emb.embed`", "MLlib", theirs, seconds(spark_emb.embed(ours.embedding, million)))


def tfidf():
    reviews = [text for part in ("train", "test") for text in harness.labelled(f"tasks/imdb-{part}.tsv.bz2", 1, 3)[1]]
    ours, peer = spark_emb.train(reviews, epochs=1, quiet=True), TfidfVectorizer(min_df=5).fit(reviews)
    compare(
        "TF-IDF of IMDB",
        "scikit-learn",
        best_of(2, lambda: peer.transform(reviews)),
        best_of(2, lambda: ours.embed(reviews, "tfidf")),
    )


if __name__ == "__main__":
    comparisons()
    files_and_queries()
    with start_embedded(Settings()) as session:
        mean_vectors(session)
        tfidf()
