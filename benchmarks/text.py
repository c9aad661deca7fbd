"""Tokenizing, counting and phrases beside their peers."""

import re
import time

import pyarrow as pa
from gensim.models.phrases import Phrases
from nltk.tokenize import TweetTokenizer
from pyspark.sql import functions as sql

from benchmarks import harness
from benchmarks.harness import best_of, compare, comparisons
from spark_emb.engines.choosing import run_job
from spark_emb.engines.spark.session import start_embedded
from spark_emb.pipeline.chunks import tokenize
from spark_emb.pipeline.collocations import find_phrases
from spark_emb.pipeline.counting import count_vocabulary
from spark_emb.pipeline.sources import Inputs, read
from spark_emb.settings import Settings
from spark_emb.text.tokenizer import Tokenizer

LIKE_SCOPE = re.compile(
    r"https?://\S+|www\.\S+|[\w.+-]+@\w+\.[\w.]+|[@#]\w+|\+?\d[\d ().-]{7,}\d|[:;=][-'^]?[)(\]\[dp/\\|*]|</?3"
    r"|\w+(?:'\w+)*|[\U0001f000-\U0001faff\u2600-\u27bf](?:[\U0001f3fb-\U0001f3ff]|\u200d.)*"
)


def tokenizers():
    _, tweets = harness.labelled("tweets/emoji.tsv.bz2", 1, 2)
    column, nltk = pa.array(tweets), TweetTokenizer(preserve_case=False, reduce_len=True)
    ours = best_of(5, lambda: Tokenizer().tokens(column))
    compare("100,000 tweets, one core", "NLTK", best_of(1, lambda: list(map(nltk.tokenize, tweets))), ours)
    compare("The same", "`re.findall`", best_of(5, lambda: [LIKE_SCOPE.findall(t.lower()) for t in tweets]), ours)


def on_text(corpus, stage, settings):
    def job(engine):
        text = tokenize(engine, read(engine, Inputs([corpus]), settings), Tokenizer(settings.tokenizer))
        return stage(engine, text, settings)

    return run_job(job, settings)


def counting(spark, corpus):
    words = sql.explode(sql.regexp_extract_all(sql.lower("value"), sql.lit(r"[\p{L}\p{N}']+"), 0)).alias("word")

    def in_sql():
        return spark.read.text(str(corpus)).select(words).groupBy("word").count().where("count >= 5").collect()

    ours = best_of(3, lambda: on_text(corpus, count_vocabulary, Settings()))
    compare("Read, tokenize and count Wikipedia", "Spark SQL", best_of(2, in_sql), ours)


def phrases(corpus):
    start = time.perf_counter()
    found = on_text(corpus, find_phrases, Settings(tokenizer="whitespace"))
    middle = time.perf_counter()
    theirs = set(Phrases(map(str.split, corpus.open()), min_count=5, threshold=10).export_phrases())
    compare("Find phrases in Wikipedia", "gensim", time.perf_counter() - middle, middle - start)
    ours = {f"{phrase['left']}_{phrase['right']}" for phrase in found.to_pylist()}
    print(
        f"\nPhrases: {len(ours):,} ours, {len(theirs):,} gensim's, {len(ours & theirs) / len(ours | theirs):.2%} shared"
    )


if __name__ == "__main__":
    comparisons()
    tokenizers()
    with start_embedded(Settings()) as session:
        counting(session, harness.wikipedia())
        phrases(harness.wikipedia())
