import json
import os
import pty
import re
import signal
import subprocess
import sys
import termios

import psutil
import pytest

import spark_emb
from spark_emb.settings import Settings
from tests import planted, processes
from tests.processes import ROOT, SMALL_FLAGS, SPARK_EMB, SPARK_SUBMIT


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--dim", "0"], "--dim must be from 1 to 4,096, not 0."),
        (["--dim", "big"], "invalid int value"),
        (["--lr", "nan"], "--lr must be from"),
        (["--windw", "3"], "Did you mean --window?"),
        (["--loss", "nce"], "must be one of ns, hs, softmax"),
        (["--ngrams", "6", "3"], "MIN <= MAX"),
        (["--encoding", "klingon"], "--encoding klingon is unknown"),
        (["--config", "absent.toml"], "absent.toml"),
    ],
)
def test_a_bad_setting_gives_one_line(cli, flags, message):
    outcome = cli("train", "in", "--output", "out", *flags)
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err


def test_a_flag_beats_the_file_and_an_unknown_key_suggests_the_nearest(tmp_path):
    (tmp_path / "a.toml").write_text("dim = 7\nmin-count = 2\n[conf]\nspark.a.b = true\nspark.c = 1\n")
    settings = Settings.of(tmp_path / "a.toml", dim=9, conf={"spark.c": "2"})
    assert (settings.dim, settings.min_count, settings.conf) == (9, 2, {"spark.a.b": "true", "spark.c": "2"})
    (tmp_path / "a.toml").write_text("epoch = 7\n")
    with pytest.raises(spark_emb.SparkEmbError, match=r"'epoch' in .*a\.toml\. Did you mean epochs"):
        Settings.of(tmp_path / "a.toml")


def test_the_shipped_profiles_are_valid():
    profiles = {path.stem: Settings.of(path) for path in ROOT.glob("conf/*.toml")}
    assert profiles["default"] == Settings()
    assert profiles["fasttext"].ngrams == (3, 6)


def test_progress_is_plain_lines_or_nothing(engine, cli, spark, corpus, tmp_path):
    logged = cli("train", corpus, "--output", tmp_path / "m", "--epochs", 2, *SMALL_FLAGS)
    assert re.search(r"^ 50%  epoch 1/2, loss \d\.\d+, \S+ tokens/s, \d\d:\d\d left$", logged.err, re.MULTILINE)
    assert "Read 3,000 records and used 3,000." in logged.err
    assert "already holds a model" in cli("train", corpus, "--output", tmp_path / "m").err
    quiet = cli("train", corpus, "--output", tmp_path / "m", "--epochs", 1, "--overwrite", "--quiet")
    assert (quiet.status, quiet.out, quiet.err) == (0, "", "")
    assert spark.range(3).count() == 3  # the session that was given still runs


def test_queries(cli, model, tmp_path):
    assert (
        json.loads(cli("neighbors", model, "RED", "-k", 2, "--json").out)["RED"][0]["word"] in planted.TOPICS["colour"]
    )
    assert cli("analogy", model, "red", "blue", "dog", "-k", 1).out.split()[1] in planted.TOPICS["pet"]
    assert "loss by epoch" in cli("info", model).out
    (tmp_path / "pairs").write_text("red blue 9\nred dog 1\nred nothing 3\n")
    assert cli("evaluate", model, tmp_path / "pairs").out == "pairs: spearman 1.0000, covering 2 of 3 (66.7%)\n"
    assert (cli("neighbors", model, "redd").status, cli("info", tmp_path / "absent").status) == (1, 1)


def test_words_are_printed_in_any_locale(tmp_path):
    (tmp_path / "a.txt").write_text("café 東京")
    shown = processes.succeed(
        *SPARK_EMB, "tokenize", tmp_path / "a.txt", "--tokenizer", "whitespace", PYTHONIOENCODING="ascii"
    )
    assert shown.stdout == "café 東京\n"


def test_only_spark_needs_java(model, corpus, tmp_path):
    no_java = {"PATH": tmp_path, "JAVA_HOME": tmp_path}
    script = (
        f"import spark_emb, sys; spark_emb.load({str(model)!r}).neighbors('Red'); assert 'pyspark' not in sys.modules"
    )
    processes.succeed(sys.executable, "-c", script, **no_java)
    trained = processes.succeed(*SPARK_EMB, "train", corpus, "--output", tmp_path / "plain", *SMALL_FLAGS, **no_java)
    assert "in this process" in trained.stderr
    if not os.path.exists(f"{sys.prefix}/conda/lib/jvm"):
        failed = processes.run(*SPARK_EMB, "train", corpus, "--output", tmp_path / "m", "--engine", "spark", **no_java)
        assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
        assert "needs Java" in failed.stderr


def test_embedded_spark_shows_a_bar_listens_on_loopback_and_stops_on_ctrl_c(corpus, tmp_path):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    command = [*SPARK_EMB, "train", corpus, "--output", tmp_path / "m", "--epochs", "5000", *SMALL_FLAGS]
    command += ["--engine", "spark"]
    process, shown = subprocess.Popen(command, stderr=terminal), b""
    os.close(terminal)
    while b"tokens/s" not in shown:
        shown += os.read(screen, 4096)
    family = psutil.Process(process.pid).children(recursive=True)
    listening = {c.laddr.ip for child in family for c in child.net_connections() if c.status == "LISTEN"}
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    assert listening
    assert listening <= {"127.0.0.1", "::ffff:127.0.0.1"}
    assert re.search(rb"\rTraining +\d+%\|.*loss .* left", shown)
    assert b"WARN" not in shown
    assert os.read(screen, 1 << 16).endswith(b"spark-emb: Interrupted.\r\n")
    assert not (tmp_path / "m").exists()


def test_spark_submit_runs_the_same_job(corpus, model, tmp_path):
    job = [*SPARK_SUBMIT, "--master", "local[2]", ROOT / "jobs/train.py", corpus, "--output", tmp_path / "m"]
    done = processes.succeed(*job, "--epochs", 3, *SMALL_FLAGS, PYTHONHASHSEED=123)
    assert " INFO " not in done.stderr + done.stdout
    assert spark_emb.load(tmp_path / "m").vectors.tobytes() == spark_emb.load(model).vectors.tobytes()
