"""GloVe, doc2vec, the language model and transformers beside their peers, and all models side by side."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

import spark_emb
from benchmarks import harness, imdb, peers
from benchmarks.harness import TESTS, WORK, compare, comparisons, heading, row
from spark_emb.embedding.model import from_vectors
from spark_emb.machine import usable_cores

SENTENCES, GPT = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"
SAMPLED = 49  # transformers see every so many reviews; it is odd because the labels alternate
GLOVE = {"model": "glove", "window": 10, "epochs": 15}
TRAINED = {
    "skipgram": {},
    "cbow": {"model": "cbow"},
    "skipgram, n-grams": {"ngrams": (3, 6)},
    "glove": GLOVE,
    "doc2vec, dbow": {"model": "doc2vec"},
    "doc2vec, dm": {"model": "doc2vec", "doc_mode": "dm"},
    "ngram-lm": {"model": "ngram-lm", "epochs": 1},
}


def stopwatch(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def choosing():
    heading("Trained on Wikipedia", "Whole run, s", "Training, s", "Peak GB", *TESTS, "IMDB", "IMDB sample")
    gensim = peers.measure("gensim", harness.wikipedia())
    row("gensim skip-gram", gensim["whole"], gensim["training"], gensim["peak"], *gensim["scores"].values())
    for name, settings in TRAINED.items():
        run, embedding = harness.train(harness.wikipedia(), **settings), spark_emb.load(WORK / "model")
        features = [embedding.embed(imdb.reviews(part)[0]) for part in ("train", "test")]
        sentiment = imdb.accuracy(*features), imdb.accuracy(*(part[::SAMPLED] for part in features), SAMPLED)
        row(
            name, run.seconds, run.result["timings"]["train"], run.peak, *harness.scores(embedding).values(), *sentiment
        )


def pretrained():
    """A word's vector is that of the word alone as a document."""
    harness.train(harness.wikipedia(), model="cbow", epochs=1)
    words = spark_emb.load(WORK / "model").words[:30_000]
    heading("Pretrained", "Seconds for the sample", *TESTS, "IMDB sample")
    for name in (SENTENCES, GPT):
        model = spark_emb.load_transformer(name)
        sentiment, seconds = stopwatch(lambda model=model: imdb.accuracy_of(model.embed, SAMPLED))
        row(name, seconds, *harness.scores(from_vectors(pa.array(words), model.embed(words), {})).values(), sentiment)


def transformers():
    from sentence_transformers import SentenceTransformer

    ours, peer = spark_emb.load_transformer(SENTENCES), SentenceTransformer(SENTENCES, device="cpu")
    tweets = harness.labelled("tweets/emoji.tsv.bz2", 1, 2)[1][:4000]
    comparisons()
    for task, texts in (("4,000 tweets", tweets), ("250 reviews", imdb.reviews("test")[0][::100])):
        seconds = (harness.best_of(2, lambda run=run, texts=texts: run(texts)) for run in (peer.encode, ours.embed))
        compare(task, "sentence-transformers", *seconds)


def _gensim_doc2vec(mode, tokenizer, epochs):
    """Its seconds of training, and a function that infers on every core. Both get our tokens, untimed."""
    from gensim.models import Doc2Vec

    lines = "\n".join(map(" ".join, tokenizer(imdb.reviews("train")[0])))
    corpus = str(harness.cached("imdb-tokens.txt", lambda file: file.write(lines.encode())))
    model = Doc2Vec(vector_size=100, dm=mode == "dm", dm_mean=1, sample=1e-4, epochs=epochs, workers=usable_cores())
    model.build_vocab(corpus_file=corpus)
    sizes = {"total_words": model.corpus_total_words, "total_examples": model.corpus_count}
    _, seconds = stopwatch(lambda: model.train(corpus_file=corpus, epochs=epochs, **sizes))

    def infer(documents):
        with ThreadPoolExecutor(usable_cores()) as pool:
            return np.array(list(pool.map(model.infer_vector, documents)))

    return seconds, infer, model.dv.vectors


def doc2vec(epochs=10):
    heading("Doc2vec on IMDB", "Training, s", "Times gensim", "Inference, s", "Times gensim", "Accuracy")
    texts = imdb.reviews("train")[0] + imdb.reviews("test")[0]
    for mode in ("dbow", "dm"):
        harness.train(imdb.training_file(), model="doc2vec", doc_mode=mode, epochs=1)  # compiles
        tokenizer = spark_emb.load(WORK / "model").tokenizer
        (training, infer, trained), tokens = _gensim_doc2vec(mode, tokenizer, epochs), tokenizer(texts)
        vectors, inference = stopwatch(lambda infer=infer, tokens=tokens: infer(tokens))
        train, test = np.split(vectors, 2)
        row(f"gensim {mode}", training, "", inference, "", max(imdb.accuracy(rows, test) for rows in (train, trained)))
        for partitions in (1, 16):
            run = harness.train(
                imdb.training_file(), model="doc2vec", doc_mode=mode, epochs=epochs, partitions=partitions
            )
            embedding, ours = spark_emb.load(WORK / "model"), run.result["timings"]["train"]
            embedding.embed(texts[:1])
            vectors, seconds = stopwatch(lambda embedding=embedding: embedding.embed(texts))
            figures = ours, training / ours, seconds, inference / seconds, imdb.accuracy(*np.split(vectors, 2))
            row(f"spark-emb {mode}, partitions {partitions}", *figures)


def language():
    from benchmarks.torch_lm import Network, examples

    corpus, settings = harness.first_lines(harness.wikipedia(), 0.05), {"model": "ngram-lm", "max_vocab": 10_000}
    heading("Language model", "Epochs", "Training, s", "Held-out perplexity")
    harness.train(corpus, epochs=1, **settings)  # compiles
    embedding = spark_emb.load(WORK / "model")
    training = examples(embedding, corpus.read_text().splitlines(), 5)
    held_out = examples(embedding, harness.wikipedia().read_text().splitlines()[-1000:], 5)
    row("Unigram", "", "", Network.of(embedding).perplexity(held_out))
    for name, epochs, *how in (
        ("full", 1, 0.01, 0, 512),
        ("sampled", 1, 0.01, 256, 512),
        ("sampled", 2, 0.01, 256, 512),
    ):
        peer = Network.of(embedding)
        row(f"PyTorch, {name} softmax", epochs, peer.fit(training, epochs, *how), peer.perplexity(held_out))
    for epochs, partitions in ((1, 1), (2, 1), (3, 1), (3, 16)):
        run = harness.train(corpus, epochs=epochs, partitions=partitions, **settings)
        judge = Network.of(embedding).take_weights(spark_emb.load(WORK / "model"))
        row(f"spark-emb, partitions {partitions}", epochs, run.result["timings"]["train"], judge.perplexity(held_out))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (choosing, pretrained, transformers, doc2vec, language)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"Of {', '.join(tables)}. Default: all.")
    for table in parser.parse_args().tables or tables:
        tables[table]()
