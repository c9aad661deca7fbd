"""Train one peer in a process of its own, with our settings for a large corpus, and by default its own rate.

usage: python -m benchmarks.peers gensim|fasttext|mllib CORPUS SETTINGS_AS_JSON
"""

import json
import sys
import time

import numpy as np
import pyarrow as pa

from benchmarks import harness
from spark_emb.embedding.model import Embedding
from spark_emb.machine import usable_cores
from spark_emb.settings import Settings
from spark_emb.text.tokenizer import Tokenizer
from spark_emb.text.vocabulary import Vocabulary
from spark_emb.training.defaults import settled


def gensim(corpus, settings):
    from gensim.models import FastText, Word2Vec

    options = {"vector_size": settings.dim, "window": settings.window, "sample": settings.sample}
    options |= {"sg": settings.model == "skipgram", "hs": settings.loss == "hs", "min_count": settings.min_count}
    options |= {"negative": settings.negatives * (settings.loss == "ns"), "workers": usable_cores()}
    if settings.lr:
        options["alpha"] = settings.lr
    subwords = settings.ngrams != (0, 0)
    model = FastText(min_n=settings.ngrams[0], max_n=settings.ngrams[1], **options) if subwords else Word2Vec(**options)
    model.build_vocab(corpus_file=corpus)
    start = time.perf_counter()
    model.train(corpus_file=corpus, total_words=model.corpus_total_words, epochs=settings.epochs)
    seconds = time.perf_counter() - start
    words = model.wv.index_to_key
    if subwords:  # so that unseen words are scored too
        rated = {word for name in harness.TESTS.values() for word in harness.data(f"eval/{name}").read_text().split()}
        words = words + sorted({word.lower() for word in rated} - set(words))
    return seconds, words, model.wv[words]


def fasttext(corpus, settings):
    import fasttext

    options = {"dim": settings.dim, "ws": settings.window, "epoch": settings.epochs, "minCount": settings.min_count}
    options |= {"minn": settings.ngrams[0], "maxn": settings.ngrams[1], "neg": settings.negatives, "t": settings.sample}
    start = time.perf_counter()
    model = fasttext.train_unsupervised(corpus, settings.model, loss=settings.loss, thread=usable_cores(), **options)
    return time.perf_counter() - start, model.words, np.array([model[word] for word in model.words])


def mllib(corpus, settings):
    from pyspark.ml.feature import Word2Vec

    from spark_emb.engines.spark.session import start_embedded

    spark = start_embedded(Settings(conf={"spark.driver.memory": "8g"}))
    documents = spark.read.text(corpus).selectExpr("split(value, ' ') AS words")
    options = {"vectorSize": settings.dim, "windowSize": settings.window, "maxIter": settings.epochs}
    start = time.perf_counter()
    model = Word2Vec(inputCol="words", numPartitions=usable_cores(), minCount=settings.min_count, **options).fit(
        documents
    )
    seconds = time.perf_counter() - start
    counts = documents.selectExpr("explode(words) AS word").groupBy("word").count()
    rows = model.getVectors().join(counts, "word").orderBy("count", ascending=False).collect()
    return seconds, [row.word for row in rows], np.array([row.vector for row in rows])


def measure(peer, corpus, **settings):
    """Seconds of training and of the whole run, and the scores."""
    # With under ten threads fastText leaves part of its matrix uninitialised; this makes that part zeros.
    environment = {"MALLOC_PERTURB_": "255"} if peer == "fasttext" else {}
    run = harness.timed(sys.executable, "-m", "benchmarks.peers", peer, corpus, json.dumps(settings), **environment)
    return run.result | {"peak": run.peak}


if __name__ == "__main__":
    began = time.perf_counter()
    trainer = {"gensim": gensim, "fasttext": fasttext, "mllib": mllib}[sys.argv[1]]
    training, words, vectors = trainer(sys.argv[2], settled(Settings(**json.loads(sys.argv[3]))))
    whole, counts = time.perf_counter() - began, np.ones(len(words), np.int64)
    vocabulary = Vocabulary(pa.array(words), counts, counts, 0)
    embedding = Embedding(vocabulary, vectors.astype(np.float32), Tokenizer("whitespace"), {}, {})
    print(json.dumps({"training": training, "whole": whole, "scores": harness.scores(embedding)}))
