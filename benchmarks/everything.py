"""Each feature through each interface, beside its peer, on inputs that nothing was tuned to.

Every figure is a whole process, so Spark's start counts. The peers get text that is already tokenized.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import spark_emb
from benchmarks import harness, scale
from benchmarks.harness import WORK, heading, row, timed
from spark_emb.engines.spark.java import java_home
from spark_emb.machine import usable_cores

ROOT, MODEL, OUTPUT = Path(__file__).parents[1], WORK / "model", WORK / "output"
SESSION = (
    "from spark_emb.engines.spark.session import start_embedded as s; from spark_emb.settings import Settings as S; "
)
GENSIM_MODEL = f"from gensim.models import KeyedVectors as K; m = K.load('{WORK}/peer.kv'); "


def lines(name, texts):
    return harness.cached(name, lambda file: file.write("\n".join(texts()).encode()))


def non_latin():
    texts = (harness.data(f"languages/{name}.txt").read_text().splitlines() for name in ("ar", "hi", "ja", "zh"))
    return [line for text in texts for line in text] * 10


INPUTS = {
    "tweets": lambda: lines("tweets.txt", lambda: harness.labelled("tweets/emoji.tsv.bz2", 1, 2)[1]),
    "non-latin": lambda: lines("non-latin.txt", non_latin),
    "reviews": lambda: lines(
        "reviews.txt",
        lambda: [
            text for part in ("train", "test") for text in harness.labelled(f"tasks/imdb-{part}.tsv.bz2", 1, 3)[1]
        ],
    ),
    "million-words": scale.wide_corpus,
}


def python(code):
    return timed(sys.executable, "-c", code)


def submit(job, *arguments):
    scripts = Path(sys.executable).parent
    local = {"JAVA_HOME": str(java_home()), "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    command = scripts / "spark-submit", "--conf", "spark.ui.enabled=false", ROOT / f"jobs/{job}.py"
    return timed(*command, *arguments, "--overwrite", **local)


def in_spark_ml(corpus, code):
    frame = f"f = s(S()).read.text('{corpus}'); "
    return python(f"import spark_emb, spark_emb.ml as ml; {SESSION}{frame}{code}")


def show(name, feature, peer, theirs, runs):
    cells = [f"{run.seconds:.1f} s, {run.peak:.1f} GB" if run else "" for run in runs]
    row(
        name, feature, *cells, f"{peer}: {theirs.seconds:.1f} s, {theirs.peak:.1f} GB", theirs.seconds / runs[0].seconds
    )


def tokenized(name, corpus):
    """gensim gets the text already split, as the last model split it."""
    return lines(
        f"{name}-tokens.txt", lambda: map(" ".join, spark_emb.load(MODEL).tokenizer(corpus.read_text().split("\n")))
    )


def gensim_training(tokens):
    model = f"Word2Vec(corpus_file='{tokens}', sg=1, sample=1e-4, workers={usable_cores()})"
    return f"from gensim.models import *; {model}.wv.save('{WORK}/peer.kv')"


def gensim_means(tokens):
    return f"[m.get_mean_vector(line.split() or [''], pre_normalize=False) for line in open('{tokens}')]"


def features(name, corpus):
    trained = [
        harness.train(corpus),
        submit("train", corpus, "--output", OUTPUT / "submitted"),
        python(f"import spark_emb; spark_emb.train('{corpus}', '{OUTPUT}/python', overwrite=True)"),
        in_spark_ml(corpus, "ml.Word2Vec(inputCol='value', sample=1e-4).fit(f)"),
    ]
    tokens = tokenized(name, corpus)
    show(name, "Train", "gensim", python(gensim_training(tokens)), trained)

    texts = f"open('{corpus}', newline='\\n')"
    embedded = [
        harness.command("embed", MODEL, corpus, "--output", OUTPUT / "table", "--overwrite"),
        submit("embed", MODEL, corpus, "--output", OUTPUT / "table"),
        python(f"import spark_emb; spark_emb.load('{MODEL}').embed({texts})"),
        in_spark_ml(
            corpus,
            f"ml.Word2VecModel(spark_emb.load('{MODEL}'), inputCol='value').transform(f)"
            f".write.mode('overwrite').parquet('{OUTPUT}/ml')",
        ),
    ]
    show(name, "Mean vectors", "gensim", python(GENSIM_MODEL + gensim_means(tokens)), embedded)

    word = spark_emb.load(MODEL).words[20]
    found = python(f"import spark_emb; spark_emb.load('{MODEL}').neighbors({word!r})")
    theirs = python(f"{GENSIM_MODEL}m.most_similar({word!r})")
    show(name, "Neighbours", "gensim", theirs, [harness.command("neighbors", MODEL, word), None, found, None])
    shutil.rmtree(OUTPUT)


def builds():
    corpus = harness.first_lines(INPUTS["tweets"](), 0.02)
    heading("Build", "2,000 tweets, first run, s", "Second run, s", "Reviews, million tokens/s")
    for name, target in (
        ("Native", {}),
        ("AVX2 only", {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}),
    ):
        with tempfile.TemporaryDirectory() as cache:
            command = sys.executable, "-m", "spark_emb", "train", "--output", MODEL, "--overwrite", "--json"
            runs = [
                timed(*command, text, NUMBA_CACHE_DIR=cache, **target)
                for text in (corpus, corpus, INPUTS["reviews"](), INPUTS["reviews"]())
            ]
            row(name, runs[0].seconds, runs[1].seconds, harness.tokens_per_second(runs[-1]) / 1e6)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", default=[*INPUTS, "builds"])
    heading("Input", "Feature", "Command", "spark-submit", "Python", "Spark ML", "Peer", "Command, times the peer")
    for chosen in parser.parse_args().inputs:
        builds() if chosen == "builds" else features(chosen, INPUTS[chosen]())
