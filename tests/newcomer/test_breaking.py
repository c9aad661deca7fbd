"""Each of these ends with one clear line or a sound result, and harms nothing that was there."""

import json
import os
import shutil

import pytest

import spark_emb
from tests import planted, processes
from tests.processes import SMALL_FLAGS, SPARK_EMB


@pytest.fixture
def earlier(model, tmp_path):
    """A model at the output path, which must come through whole, with nothing left beside it."""
    path = shutil.copytree(model, tmp_path / "out/model")
    yield path
    assert spark_emb.load(path).vectors.tobytes() == spark_emb.load(model).vectors.tobytes()
    assert os.listdir(path.parent) == ["model"]


def refused(*command, **environment):
    done = processes.run(*command, "--overwrite", "--quiet", **environment)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr[-2000:]
    return done.stderr


def test_a_line_of_a_gigabyte(earlier, tmp_path):
    with (tmp_path / "line.txt").open("wb") as file:
        file.writelines([b"red blue dog cat " * (1 << 16)] * 1000)
    message = refused(*SPARK_EMB, "train", tmp_path / "line.txt", "--output", earlier)
    (tmp_path / "line.txt").unlink()
    assert "line" in message


def test_a_token_of_ten_megabytes_is_dropped_and_counted(spark, tmp_path):
    giants = ["xy" * 5_000_000, "a." * 5_000_000 + "@", "#" + "é" * 5_000_000, "1" * 10_000_000 + "x"]
    (tmp_path / "in.txt").write_text("\n".join([*planted.documents(300), *giants]))
    for tokenizer in ("tweet", "whitespace"):
        embedding = spark_emb.train(
            tmp_path / "in.txt", tokenizer=tokenizer, ngrams=(3, 4), min_count=1, **planted.SMALL
        )
        assert embedding.info["records"]["overlong_tokens"] >= 1
        assert embedding.embed(giants).shape == (4, 16)


def test_a_book_as_the_first_json_record(spark, tmp_path):
    (tmp_path / "in.jsonl").write_text("\n".join([json.dumps({"body": " ".join(planted.documents(9000))})] * 2))
    assert spark_emb.train(tmp_path / "in.jsonl", **planted.SMALL).info["tokens"] == 180_000


@pytest.mark.parametrize("opening", ["[", '{"a":'])
def test_deeply_nested_json_is_skipped_and_counted(spark, cli, tmp_path, opening):
    deep = f'{{"text": "red blue", "more": {opening * 100_000}1{("]" if opening == "[" else "}") * 100_000}}}'
    lines = [json.dumps({"text": text}) for text in planted.documents(300)]
    (tmp_path / "in.jsonl").write_text("\n".join([deep, *lines]))
    done = cli("train", tmp_path / "in.jsonl", "--output", tmp_path / "model", *SMALL_FLAGS)
    assert (done.status, "Skipped: 1 malformed" in done.err) == (0, True), done.err
    (tmp_path / "model/manifest.json").write_text(deep)
    assert "no readable manifest" in cli("info", tmp_path / "model").err
    (tmp_path / "deep.toml").write_text(f"dim = {'[' * 5000}{']' * 5000}")
    assert "deep.toml" in cli("train", "in", "--output", "out", "--config", tmp_path / "deep.toml").err


@pytest.mark.parametrize(
    "flags",
    [
        "--model ngram-lm --dim 4096 --window 1000 --hidden 4096",
        "--min-count 999999999",
        "--lr 1000",
        "--model glove --lr 1000",
    ],
)
def test_absurd_settings(spark, cli, corpus, earlier, flags):
    done = cli("train", corpus, "--output", earlier, "--overwrite", "--quiet", *flags.split())
    assert (done.status in (1, 2), done.err.count("\n"), "--" in done.err) == (True, 1, True), done.err


def test_absurd_parallelism_is_lowered(spark, cli, corpus, tmp_path):
    flags = "--partitions", 4096, "--threads", 512, "--epochs", 1, "--rounds", 1
    done = cli("train", corpus, "--output", tmp_path / "model", *flags, *SMALL_FLAGS)
    assert (done.status, "Using 64 partitions" in done.err, " threads: the" in done.err) == (0, True, True), done.err


def test_odd_paths(corpus, tmp_path):
    home = tmp_path / "mein Bücher 日本 100% #1 [a]"
    home.mkdir()
    shutil.copy(corpus, home / "tëxt 1.txt")
    for command in (
        ["train", "tëxt 1.txt", "--output", "mödel 1", "--epochs", 2, *SMALL_FLAGS],
        ["embed", "mödel 1", "tëxt 1.txt", "--output", "tàble 1"],
        ["refresh", "tëxt 1.txt", "--store", "störe 1", "--run-id", "día 1", "--init-from", "mödel 1"],
        ["export", "störe 1", "--format", "glove", "--output", "véctors 1.txt"],
    ):
        processes.succeed(*SPARK_EMB, *command, cwd=home)
    assert sorted(os.listdir(home)) == sorted(["tëxt 1.txt", "mödel 1", "tàble 1", "störe 1", "véctors 1.txt"])
    assert len(list(home.glob("tàble 1/*.parquet"))) == 1


def test_an_output_that_cannot_be_written_is_refused_before_the_work(spark, cli, corpus, model):
    for command in (["train", corpus], ["embed", model, corpus], ["export", model, "--format", "glove"]):
        done = cli(*command, "--output", corpus / "below a file")
        assert (done.status, done.err.count("\n"), "Cannot write" in done.err) == (1, 1, True), done.err
