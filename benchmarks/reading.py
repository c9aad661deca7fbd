"""From gzipped tweets of real size to word counts, beside DuckDB only extracting their ids and texts."""

import argparse
import gzip
import re
import sys

from benchmarks import harness
from benchmarks.harness import WORK, heading, row, timed
from spark_emb.machine import usable_cores

FILES = 8
_TWEET_ID = re.compile(rb'("id(?:_str)?": ?"?)\d\d?(?=\d{12})')  # its first two digits make way for the copy's number
_DUCKDB = """
import duckdb, time
duckdb.sql("SET threads = {threads}")
ours = "id_str VARCHAR, text VARCHAR"
start = time.perf_counter()
found = duckdb.sql(f'''
    SELECT count(*), max(coalesce(retweeted_status.id_str, id_str)), sum(strlen(coalesce(retweeted_status.text, text)))
    FROM read_ndjson('{folder}/*.jsonl.gz',
        columns = {{{{id_str: 'VARCHAR', text: 'VARCHAR', retweeted_status: 'STRUCT({{ours}})'}}}})
''').fetchall()[0]
print([time.perf_counter() - start, found[0]])
"""


def tweets(copies):
    """A folder of copies of the sample. Within a copy, a retweet still names its original."""

    def write(file, numbers):
        sample = gzip.decompress(harness.data("tweets/stream-2015.jsonl.gz").read_bytes())
        marked = _TWEET_ID.sub(b"\\1\0", sample)
        with gzip.GzipFile(fileobj=file, mode="wb", compresslevel=6, mtime=0) as packed:
            for number in numbers:
                packed.write(marked.replace(b"\0", b"%d" % (100 + number)))

    for part in range(FILES):
        numbers = range(part, copies, FILES)
        harness.cached(f"tweets-{copies}/part-{part}.jsonl.gz", lambda file, numbers=numbers: write(file, numbers))
    return WORK / f"tweets-{copies}"


def main(copies):
    folder = tweets(copies)
    harness.train(harness.data("tweets/stream-2015.jsonl.gz"), epochs=1)  # so that nothing is compiled below
    heading("Reader", "Records", "To counts, s", "Times DuckDB", "Whole command, s", "Peak, GB")
    for name, flags, stages, threads in (
        ("In this process", {}, ("start", "count"), usable_cores()),
        ("Spark, `local[2]`", {"master": "local[2]"}, ("count",), 2),
    ):
        peer = timed(sys.executable, "-c", _DUCKDB.format(folder=folder, threads=threads))
        theirs, records = peer.result
        row(f"DuckDB, {threads} threads, ids and texts only", f"{records:,}", theirs, 1.0, peer.seconds, peer.peak)
        run = harness.train(folder, epochs=1, **flags)
        ours = sum(run.result["timings"][stage] for stage in stages)
        row(name, f"{run.result['records']['read']:,}", ours, theirs / ours, run.seconds, run.peak)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=80, help="Of the sample's 20,000 records; at most 800.")
    main(parser.parse_args().copies)
