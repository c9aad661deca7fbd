"""The docs' examples run, and their generated page and links are current."""

import glob
import gzip
import json
import os
import re
import runpy
import shlex
import shutil
import zipfile

import pyarrow as pa
import pytest

import spark_emb
from benchmarks import tweet_dump
from tests import elmo_reference, planted, processes
from tests.processes import ROOT, SPARK_SUBMIT, examples_in

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(language):
    """Those that need a transformer run with its tests."""
    found = ((page, code) for page in PAGES if page.name != "transformers.md" for code in examples_in(page, language))
    return [pytest.param(code, id=page.stem) for page, code in found if "SPARK_EMB_DATA" not in code]


@pytest.fixture(scope="module")
def named_files(spark, model, tmp_path_factory):
    """A folder with every file that the examples name."""
    home, texts, dump = (
        tmp_path_factory.mktemp("docs"),
        planted.documents(600),
        bytes(tweet_dump.Generator(100).lines(0, 2000)),
    )
    comment = {"id": "a", "subreddit": "pets", "link_id": "t3_b", "body": texts[0]}
    activity = {"type": "Create", "object": {"type": "Note", "id": "1", "content": f"<p>{texts[1]}</p>"}}
    files = {
        "tweets.jsonl": dump,
        "tweets/0.jsonl": dump,
        "lake/tweets/0.jsonl": dump,
        "dump/2024-01/0.jsonl.gz": gzip.compress(dump),
        "stream/0.jsonl.gz": gzip.compress(dump),
        "RC_2024-01.zst": pa.compress(json.dumps(comment).encode(), "zstd", asbytes=True),
        "outbox.json": json.dumps({"type": "OrderedCollection", "orderedItems": [activity]}).encode(),
        "reviews.txt": "\n".join(texts).encode(),
        "training.csv": "".join(f'"0","{n}","x","y","z","caf\xe9 {text}"\n' for n, text in enumerate(texts)).encode(
            "latin-1"
        ),
        "events.csv": planted.events().to_csv(index=False).encode(),
        "later.csv": planted.events(seed=1).to_csv(index=False).encode(),
        "stock.txt": b"1002\n1003\n1100",
        "questions-words.txt": b"red blue dog cat",
        "men.txt": b"red blue 9\nred dog 1",
    }
    for name, content in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(content)
    for folder in (ROOT / "jobs", ROOT / "conf"):
        shutil.copytree(folder, home / folder.name)
    shutil.copytree(model, home / "model")
    elmo_reference.generate(home / "elmo", elmo_reference.TINY)
    with zipfile.ZipFile(home / "crawl-300d-2M.vec.zip", "w") as archive:
        archive.writestr("crawl-300d-2M.vec", "1 2\nred 1 2\n")
    posts = spark.createDataFrame(
        [(text, "en", "2024-02-01") for text in texts], "text string, lang string, date string"
    )
    posts.write.partitionBy("date").parquet(str(home / "lake/posts"))
    spark.sql("CREATE DATABASE IF NOT EXISTS db")
    posts.selectExpr("named_struct('body', text) AS post").write.saveAsTable("db.posts")
    return home


@pytest.fixture
def at_home(named_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(named_files, tmp_path / "home"))
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")


@pytest.mark.parametrize("code", examples("sh"))
def test_shell_examples_run(at_home, cli, code):
    for program, *arguments in (shlex.split(line, comments=True) for line in code.splitlines()):
        if "--output" in arguments:  # some blocks list alternatives
            shutil.rmtree(arguments[arguments.index("--output") + 1], ignore_errors=True)
        # Java keeps the folder that it started in.
        arguments = [os.path.abspath(name) if glob.glob(name) else name for name in arguments]
        if program == "spark-submit":
            processes.succeed(*SPARK_SUBMIT, *arguments)
        elif program == "spark-emb":
            assert (done := cli(*arguments)).status == 0, done.err
        else:  # CI itself begins with these
            assert program in ("make", "source")


def test_the_settings_page_is_current():
    tool = runpy.run_path(str(ROOT / "tools/settings_page.py"))
    assert tool["PAGE"].read_text() == tool["page"]()


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([\w./-]+)", page.read_text())]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("code", examples("python"))
def test_python_examples_run(spark, at_home, code):
    names = {"dataframe": spark.createDataFrame([(text,) for text in planted.documents(300)], "text string")}
    exec(code, names)
    assert "elmo" in names or len(names.get("embedding") or names["model"].embedding) > 100


def test_the_spam_example_gives_its_scores(spark, data, monkeypatch, capsys):
    monkeypatch.setenv("SPARK_EMB_DATA", str(data))
    page = ROOT / "docs/features.md"
    exec(examples_in(page, "python")[-1], {})
    found, stated = (
        [float(n) for n in re.findall(r" (0\.\d{3}) ", text)] for text in (capsys.readouterr().out, page.read_text())
    )
    assert found == pytest.approx(stated, abs=0.02)


def test_the_sql_example_reads_the_current_version(spark, model, corpus, tmp_path):
    spark_emb.refresh(corpus, tmp_path / "store", "next", init_from=model, quiet=True)
    for statement in (
        examples_in(ROOT / "docs/refresh.md", "sql")[0].replace("store/", f"{tmp_path}/store/").split(";")[:-1]
    ):
        rows = spark.sql(statement).collect()
    assert [row.vector for row in rows] == spark_emb.load(f"{tmp_path}/store@next").vectors.tolist()
