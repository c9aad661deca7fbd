"""The docs' examples run, and their generated page and links are current."""

import re
import runpy
import shutil

import pytest

import spark_emb
from tests import planted
from tests.processes import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_settings_page_is_current():
    tool = runpy.run_path(str(ROOT / "tools/settings_page.py"))
    assert tool["PAGE"].read_text() == tool["page"]()


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([\w./-]+)", page.read_text())]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(
    "code",
    [code for page in PAGES for code in blocks(page, "python") if "SPARK_EMB_DATA" not in code],
    ids=lambda code: str(len(code)),
)
def test_python_examples_run(spark, model, corpus, tmp_path, monkeypatch, code):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(model, "model")
    names = {"dataframe": spark.createDataFrame([(text,) for text in planted.documents(300)], "text string")}
    exec(code, names)
    assert len(names.get("embedding") or names["model"].embedding) > 100


def test_the_spam_example_gives_its_scores(spark, data, monkeypatch, capsys):
    monkeypatch.setenv("SPARK_EMB_DATA", str(data))
    page = ROOT / "docs/features.md"
    exec(blocks(page, "python")[-1], {})
    found, stated = (
        [float(n) for n in re.findall(r" (0\.\d{3}) ", text)] for text in (capsys.readouterr().out, page.read_text())
    )
    assert found == pytest.approx(stated, abs=0.02)


def test_the_sql_example_reads_the_current_version(spark, model, corpus, tmp_path):
    spark_emb.refresh(corpus, tmp_path / "store", "next", init_from=model, quiet=True)
    for statement in blocks(ROOT / "docs/refresh.md", "sql")[0].replace("store/", f"{tmp_path}/store/").split(";")[:-1]:
        rows = spark.sql(statement).collect()
    assert [row.vector for row in rows] == spark_emb.load(f"{tmp_path}/store@next").vectors.tolist()
