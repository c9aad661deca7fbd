import json
import re
import unicodedata

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as some

from spark_emb.text.index import WordIndex
from spark_emb.text.splitting import Splitter
from spark_emb.text.tokenizer import Tokenizer

tweet = Tokenizer("tweet")
texts = some.lists(some.text() | some.text("aA1 .:@#&;<>/-'()ßΣİé\u0301\u200d😂🇫\ufe0f字"), max_size=6)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Well, THAT’s odd?!", "well that's odd"),
        ("cc @A_b1, #Día2 (#1)", "cc <user> #día2 #1"),
        ("http://a.b/c?d=e, bit.ly/x www.site.de shop.com! and/or u.s.", "<url> <url> <url> <url> and or u s"),
        ("mail Ann.Lee+x@mail.co.uk. Or rené@exämple.de", "mail <email> or <email>"),
        ("tel +44 20 7946 0958 or (555) 010-0199 or 555-0199", "tel <number> or <number> or <number>"),
        ("card 4111 1111 1111 1111 ref08452810075x ٠١٢٣٤٥٦٧٨٩", "card <number> <number> <number>"),
        ("in 1990-1995, pi 3.14, at 12:30, some 1,000,000", "in 1990 1995 pi 3.14 at 12:30 some 1,000,000"),
        ("a &lt;b&gt; c&eacute; &amp;amp; <p>d</p> e<f", "a cé d e f"),
        ("noooooo :-))) ;D ^_^ note:done </3", "nooo :-) ;d ^_^ note done </3"),
        ("❤️❤ 👩🏽‍💻x 🇩🇪🇮🇹", "❤ ❤ 👩🏽‍💻 x 🇩🇪 🇮🇹"),
        ("ΟΔΟΣ İstanbul Straße ﬁn soft\u00adhyphen", "οδος istanbul straße fin softhyphen"),
        ("私はｺｰﾋｰが好き 美國AI #東京", "私 は コーヒー が 好 き 美 國 ai #東京"),
        ("مَرْحَبًا، يا عالـــم", "مَرْحَبًا يا عالم"),
        ("<user> <url>", "<user> <url>"),
        ("hi @ann-lee.bsky.social. Or @bo.my-site.dev's cat", "hi <user> or <user> cat"),
        ("hi @ann@example.social, @ann.lee@a.b.example @ann@bob", "hi <user> <user> <user> <user>"),
        ('hi <a href="https://a.example/@ann">@<span>ann</span></a> @<b> c', "hi <user> c"),
        ("u/ann_lee, /u/Ann-Lee and U/ann\\_lee; u/s you/they", "<user> <user> and <user> u s you they"),
        ("@ann-yes @ann.5 times @ann... no", "<user> yes <user> 5 times <user> no"),
        ("İÇİN I\u0307C\u0327I\u0307N için", "için için için"),
    ],
)
def test_tweet_rules(text, tokens):
    assert tweet([text]) == [unicodedata.normalize("NFC", tokens).split()]


def test_the_published_cases(data):
    cases = list(map(json.loads, (data.parent / "cases/tweet-tokens.jsonl").read_bytes().splitlines()))
    assert tweet([case["text"] for case in cases]) == [case["tokens"] for case in cases]


@pytest.mark.parametrize("language", ["ar", "de", "hi", "ja", "zh"])
def test_every_script_keeps_its_letters_in_short_tokens(data, language):
    text = (data / f"languages/{language}.txt").read_text()
    tokens = [token for line in tweet(text.splitlines()) for token in line]
    assert sum(c.isalpha() for c in "".join(tokens)) == pytest.approx(sum(map(str.isalpha, text)), rel=0.005)
    assert max(map(len, tokens)) < 40


@given(texts)
def test_whitespace_is_pythons_split(batch):
    assert Tokenizer("whitespace")(batch) == [text.split() for text in batch]


@given(texts)
def test_keras_is_text_to_word_sequence(batch):
    separators = re.compile(r"""[ \t\n!"#$%&()*+,\-./:;<=>?@\[\\\]^_`{|}~]""")
    assert Tokenizer("keras")(batch) == [list(filter(None, separators.split(text.lower()))) for text in batch]


@given(some.lists(some.binary(), max_size=6))
def test_any_bytes_split_as_their_decoding_with_replacement(batch):
    for tokenizer in map(Tokenizer, ("tweet", "whitespace", "keras")):
        assert tokenizer(batch) == tokenizer([text.decode(errors="replace") for text in batch])


@given(texts)
def test_tweet_tokens_are_clean_and_independent_of_the_batch(batch):
    together = tweet(batch)
    assert together == [tweet([text])[0] for text in batch]
    for token in (token for tokens in together for token in tokens):
        assert token.split() == [token]
        assert "@" not in token
        assert not re.search(r"\d{8}", token)


@pytest.mark.parametrize(
    "unit",
    ["a.", "a-", "1999 ", "1.", "<a ", "&a", "@", "#", ":)", "😂\u200d", "a@", "é", ":d", "www", "@a-", "@<a ", "u/"],
)
def test_repetitive_input_does_not_take_quadratic_time(unit):
    assert len(tweet.tokens(pa.array([unit * 1_000_000 + "x"])).ids) <= 1_000_001  # hours, if it did


def test_overlong_tokens_are_dropped_and_counted():
    splitter = Splitter("whitespace")
    splitter.add(pa.array([f"a {'xy' * 5_000_000} b"]))
    assert (splitter.finish().to_arrow().to_pylist(), splitter.overlong_tokens) == ([["a", "b"]], 1)


def test_arrays_stay_verbatim_and_nulls_are_empty():
    assert tweet([["My Name", None, "a\nb"], None, []]) == [["My Name", "a\nb"], [], []]
    assert tweet([[12, 345]]) == [["12", "345"]]
    assert tweet([None, "A"]) == [[], ["a"]]


def test_stop_words_are_matched_as_tokens():
    assert tweet.without(("The", "OF"))(["THE end of it"]) == [["end", "it"]]


@given(some.lists(some.text("ab", max_size=20), max_size=600))
def test_the_word_index_numbers_words_like_a_dict(words):
    index, expected = WordIndex(), {}
    assert index.add(pa.array(words, pa.string())).tolist() == [expected.setdefault(w, len(expected)) for w in words]
    assert index.words.to_pylist() == list(expected)
    assert index.find(pa.array(["c", "a" * 30])).tolist() == [-1, -1]
