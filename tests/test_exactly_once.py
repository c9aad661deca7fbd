"""Random histories of a lake, against a plain model: the set of records that should have been trained on."""

import json
import os
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import spark_emb
from spark_emb.lake.matching import paired
from spark_emb.text.index import hashes_of
from tests import planted

NO_CHECKS = {"min_volume": 0, "max_volume": 0, "min_signal": 0, "min_cosine": -1, "max_lost": 1}
FILTERS = {"": ("en", "de"), "lang = 'en'": ("en",), "lang = 'de'": ("de",)}


class History:
    """A record's number is unique, and known to the product only if the lake `has_ids`."""

    def __init__(self, root, seed, has_ids):
        self.root, self.chance, self.has_ids = root, random.Random(seed), has_ids
        self.files, self.count, self.clock, self.texts = {}, 0, 1_700_000_000, iter(planted.documents(9000, seed))

    def records(self, count):
        """Each of the repeated texts keeps to one language."""
        for _ in range(count):
            self.count += 1
            lang, is_repeated = self.chance.choice(["en", "de"]), self.chance.random() < 0.3
            yield self.count, lang, f"good {lang} morning" if is_repeated else next(self.texts)

    def write(self, path, records):
        rows = [
            {"lang": lang, "text": text} | ({"id": number} if self.has_ids else {}) for number, lang, text in records
        ]
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".parquet":
            pq.write_table(pa.Table.from_pylist(rows), path)
        else:
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        self.clock += 1
        os.utime(path, (self.clock, self.clock))
        self.files[path] = records

    def new_path(self):
        self.count += 1
        return self.root / f"day={self.chance.randrange(4)}/{self.count}.{self.chance.choice(['jsonl', 'parquet'])}"

    def any_file(self):
        return self.chance.choice(sorted(self.files))

    def take_out(self, path):
        path.unlink()
        return self.files.pop(path)

    def append(self):
        self.write(self.new_path(), list(self.records(self.chance.randrange(20, 60))))

    def grow(self):
        path = self.any_file()
        self.write(path, self.files[path] + list(self.records(self.chance.randrange(1, 9))))

    def rename(self):
        old = self.any_file()
        new = self.new_path().with_suffix(old.suffix)
        new.parent.mkdir(exist_ok=True)
        self.files[old.rename(new)] = self.files.pop(old)

    def compact(self):
        paths = self.chance.sample(sorted(self.files), min(3, len(self.files)))
        records = [record for path in paths for record in self.take_out(path)]
        self.chance.shuffle(records)
        parts = self.chance.choice([1, 2])
        for part in range(parts):
            self.write(self.new_path(), records[part::parts])

    def delete_some(self):
        """Without ids, a deleted text that comes again cannot be told from one that moved."""
        path = self.any_file()
        may_go = {record for record in self.files[path][1:] if self.has_ids or "morning" not in record[2]}
        records = [record for record in self.take_out(path) if record not in may_go or self.chance.random() < 0.7]
        self.write(self.chance.choice([path, self.new_path()]), records)

    def visible(self, where):
        return {record for records in self.files.values() for record in records if record[1] in FILTERS[where]}


def play(tmp_path, seed, has_ids, filters, nights):
    lake, trained, where = History(tmp_path / "lake", seed, has_ids), set(), filters[-1]
    (tmp_path / "link").symlink_to(lake.root)
    for _ in range(3):
        lake.append()
    for night in range(nights):
        settings = planted.SMALL | NO_CHECKS | {"init": True, "epochs": 1, "min_count": 1, "where": where}
        if night:
            settings = {"quiet": True}
            for event in lake.chance.choices(
                [lake.append, lake.grow, lake.rename, lake.compact, lake.delete_some], k=2
            ):
                event()
            if lake.chance.random() < 0.4:
                where = settings["where"] = lake.chance.choice(filters)
        source = tmp_path / ("link" if has_ids and lake.chance.random() < 0.25 else "lake")
        outcome = spark_emb.refresh(source, tmp_path / "store", f"night{night}", **settings)
        new = lake.visible(where) - trained
        trained |= new
        assert (night, outcome["status"]) == (night, "promoted" if new else "unchanged")
        if new:
            info = spark_emb.load(tmp_path / "store").info
            assert (night, info["records"]["used"]) == (night, len(new))
            assert info["tokens"] == sum(len(text.split()) for _, _, text in new)
            assert info["records"]["skipped"].get("seen", 0) == outcome["seen_records"]


@pytest.mark.parametrize("has_ids", [True, False], ids=["ids", "texts alone"])
@pytest.mark.parametrize("seed", range(6))
def test_each_record_trains_once(in_process, tmp_path, seed, has_ids):
    play(tmp_path, seed, has_ids, [""], nights=14)


@pytest.mark.parametrize("has_ids", [True, False], ids=["ids", "texts alone"])
def test_each_record_trains_once_as_the_filter_changes(spark, tmp_path, has_ids):
    play(tmp_path, 7, has_ids, list(FILTERS), nights=8)


def test_a_copy_is_seen_but_the_same_few_words_on_another_day_are_not(in_process, corpus, tmp_path):
    def refresh(name, content, **settings):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
        return spark_emb.refresh(tmp_path / name, tmp_path / "store", name, **settings)

    refresh("a/1.txt", corpus.read_text(), init=True, **planted.SMALL | NO_CHECKS | {"epochs": 1})
    assert refresh("copy/1.txt", corpus.read_text())["seen_records"] == 3000
    for day in (2, 3):
        assert refresh(f"a/{day}.txt", "red blue\n" * 100)["measures"]["volume"] == 200
    assert refresh("a/3.txt", "red pink\n" * 100)["measures"]["volume"] == 200  # rewritten at the same size


def test_pairing_is_that_of_multisets():
    left, right = np.random.default_rng(0).integers(30, size=(2, 100))
    assert Counter(left[paired(left, right)].tolist()) == Counter(left.tolist()) & Counter(right.tolist())


def test_the_hash_that_stores_rely_on():
    assert hashes_of(pa.array(["", "red", "a text of some length"])).tolist() == [
        0,
        14564923337014015032,
        10841695063957687259,
    ]
