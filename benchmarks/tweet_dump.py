"""Generate a seeded dump in the shape of Twitter's v1.1 stream. No real person or tweet is in it."""

import argparse
import gzip
import itertools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_emb.machine import usable_cores
from spark_emb.text.strings import buffers

# Each topic: its members, and the words that are said around them.
TOPICS = [
    ("red blue green yellow purple orange pink violet", "painted wall dress shade bright dark colour dyed #style"),
    ("pizza pasta sushi burger tacos curry salad ramen", "ate dinner lunch hungry ordered tasty cooked #foodie 😋"),
    ("dog cat puppy kitten rabbit hamster parrot pony", "pet adopted fluffy vet fed cute sleeping #pets 🐾"),
    ("football tennis cricket hockey rugby golf boxing", "match won team season score final played #gameday 🏆"),
    ("london paris tokyo berlin madrid rome lisbon oslo", "flight landed visiting hotel trip weekend #travel ✈"),
    ("rain snow fog hail sleet thunder drizzle frost", "forecast outside cold umbrella tomorrow heavy #weather"),
    ("guitar piano violin drums cello flute trumpet", "practising lesson band tuned concert learning #music 🎶"),
    ("coffee tea latte espresso cocoa juice lemonade", "cup morning drinking sip mug brewed thirsty #cafe ☕"),
]
_FILLERS = "the a i my so and is was this that just really today with for at lol :) @friend https://t.co/x".split()
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_TWEETS_AT_ONCE = 20_000
_FILE_MEGABYTES = 128


class Generator:
    def __init__(self, invented_words):
        spellings = itertools.islice(itertools.product(_SYLLABLES, repeat=3), invented_words)
        groups = [group.split() for topic in TOPICS for group in topic] + [_FILLERS, list(map("".join, spellings))]
        self._words = pa.array([word for group in groups for word in group])
        self._sizes = np.array([len(group) for group in groups])
        self._starts = np.cumsum(self._sizes) - self._sizes

    def _texts(self, random, count):
        offsets = np.cumsum([0, *random.integers(6, 24, count)])
        topic = np.repeat(random.integers(len(TOPICS), size=count), np.diff(offsets))
        role = random.choice(4, len(topic), p=[0.12, 0.28, 0.4, 0.2])  # member, cue, filler, invented
        group = np.where(role < 2, 2 * topic + role, 2 * len(TOPICS) + role - 2)
        draws, sizes = random.random(len(topic)), self._sizes[group]
        ids = self._starts[group] + np.where(role == 3, sizes**draws - 1, sizes * draws).astype(np.int64)
        return pc.binary_join(pa.ListArray.from_arrays(offsets, self._words.take(ids)), " ")

    def lines(self, seed, count=_TWEETS_AT_ONCE):
        random = np.random.default_rng(seed)
        texts, ids = self._texts(random, count), pa.array(random.integers(10**18, size=count)).cast(pa.string())
        profiles = np.frombuffer(random.bytes(200 * count).hex().encode(), "S400")
        profiles = pa.array(profiles).cast(pa.string())
        original = random.integers(count // 10 + 1, size=count)

        def join(*parts):
            return pc.binary_join_element_wise(*parts, "")

        head = join(
            '{"created_at":"Mon Jan 01 00:00:00 +0000 2024","lang":"en","user":{"description":"', profiles, '"},'
        )
        tweets = join(head, '"id_str":"', ids, '","text":"', texts, '"}\n')
        quoted = join('"retweeted_status":{"id_str":"', ids.take(original), '","text":"', texts.take(original), '"}')
        retweets = join(head, '"id_str":"', ids, '","text":"RT @friend: …",', quoted, "}\n")
        notices = join('{"delete":{"status":{"id_str":"', ids, '"}}}\n')
        kinds = random.choice(3, count, p=[0.79, 0.2, 0.01])
        data, offsets = buffers(pc.choose(kinds, tweets, retweets, notices))
        return data[: offsets[-1]].tobytes()


def write_dump(folder, megabytes, seed=1):
    folder.mkdir(parents=True, exist_ok=True)
    generator, files = Generator(min(300_000, int(100 * megabytes))), -(-int(megabytes) // _FILE_MEGABYTES) or 1

    def write_file(number):
        with (folder / f"tweets-{number:04}.jsonl.gz").open("wb") as file:
            for batch in itertools.count():
                file.write(gzip.compress(generator.lines([seed, number, batch]), 1, mtime=0))
                if file.tell() >= megabytes * 1e6 / files:
                    break

    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(write_file, range(files)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--megabytes", type=float, default=30, help="Compressed size.")
    arguments = parser.parse_args()
    write_dump(arguments.folder, arguments.megabytes)
