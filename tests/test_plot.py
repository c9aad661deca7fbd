import re
import shutil
from xml.etree import ElementTree

import matplotlib.image
import pytest
from playwright.sync_api import sync_playwright

from tests.planted import TOPIC_OF
from tests.test_model import random_embedding

AWKWARD = ["</script><script>window.hacked=1</script>", "<img src=x onerror=window.hacked=1>", r"$\frac$", "😂"]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("plot") / "model"
    random_embedding(AWKWARD + [f"word{n}" for n in range(60)], tokenizer="whitespace").save(path)
    return path


def test_pictures(cli, stored, tmp_path):
    assert cli("plot", stored, "--output", tmp_path / "a.svg").status == 0
    assert set(AWKWARD[1:]) <= {text.text for text in ElementTree.parse(tmp_path / "a.svg").findall(".//{*}text")}
    assert (
        "Drew 10 words" in cli("plot", stored, "--output", tmp_path / "a.png", "--around", "word1", "--words", 10).out
    )
    assert matplotlib.image.imread(tmp_path / "a.png").min() < 0.5
    assert "must end in" in cli("plot", stored, "--output", tmp_path / "a.doc").err


def test_chosen_words_are_marked_and_their_neighbours_share_their_colour(cli, model, tmp_path):
    assert cli("plot", model, "--output", tmp_path / "a.svg", "--around", "Red", "dog", "--words", 12).status == 0
    styles = {text.text: text.get("style") for text in ElementTree.parse(tmp_path / "a.svg").findall(".//{*}text")}
    assert {word for word, style in styles.items() if "700" in style.split(";")[0]} == {"red", "dog"}
    fills = {(TOPIC_OF[word], re.search("fill: (#.{6})", styles[word])[1]) for word in styles.keys() - {"red", "dog"}}
    assert sorted(topic for topic, _ in fills) == ["colour", "pet"]
    assert len({fill for _, fill in fills}) == 2


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_page_in_a_browser(cli, stored, tmp_path):
    assert cli("plot", stored, "--output", tmp_path / "a.html").status == 0
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])
        page, errors = browser.new_page(offline=True), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((tmp_path / "a.html").as_uri())

        label = page.evaluate("({text: labels[5].word.text, x: labels[5].x, y: labels[5].y})")
        page.mouse.click(label["x"], label["y"] - 6)
        assert page.text_content("#chosen") == label["text"]
        nearest = cli("neighbors", stored, label["text"], "-k", 1).out.splitlines()[1].split(maxsplit=1)[1]
        assert page.locator("#list span").first.text_content() == nearest

        page.mouse.wheel(0, -400)
        page.wait_for_timeout(200)
        assert page.evaluate("view.zoom") > 2
        page.fill("#search", "</SCRIPT")
        page.click("#list button")
        assert page.text_content("#chosen") == AWKWARD[0]
        assert (page.evaluate("window.hacked"), errors) == (None, [])
