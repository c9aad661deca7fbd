import json

import pytest

from spark_emb.reading.records import NOTE, POST, ROLE, TEXT, Role
from tests.reading.json_helpers import batches, column, notes, texts

ORIGINAL, REPOST, DELETION, UNSURE = Role.ORIGINAL, Role.REPOST, Role.DELETION, Role.UNSURE


def posts(content):
    """Text or note, role, and the post numbered from 0 in the order met."""
    numbers, found = {None: None}, []
    for row in (row for batch in batches(content) for row in batch.to_pylist()):
        number = numbers.setdefault(row.get(POST), len(numbers) - 1)
        found.append((row[NOTE] or row[TEXT].decode(), row.get(ROLE), number))
    return found


@pytest.mark.parametrize(
    ("record", "role"),
    [
        ({"id_str": "1", "text": "cut…", "extended_tweet": {"full_text": "the whole"}}, ORIGINAL),
        ({"id": 1, "full_text": "the whole"}, UNSURE),
        ({"id": "1", "author_id": "5", "text": "the whole"}, ORIGINAL),
        ({"id": "1", "text": "cut…", "note_tweet": {"text": "the whole"}}, ORIGINAL),
        ({"data": {"id": "1", "text": "cut…", "note_tweet": {"text": "the whole"}}}, ORIGINAL),
        ({"tweet": {"id_str": "1", "full_text": "the whole"}}, ORIGINAL),
        ({"id": 1, "id_str": "1", "text": "the whole", "quoted_status": {"id": 2, "text": "other"}}, ORIGINAL),
        ({"id": "1", "text": "the whole", "referenced_tweets": [{"type": "quoted", "id": "2"}]}, ORIGINAL),
        (
            {"text": "RT", "retweeted_status": {"id": 1, "text": "c", "extended_tweet": {"full_text": "the whole"}}},
            REPOST,
        ),
        ({"full_text": "RT @a: cut…", "retweeted_status": {"id_str": "1", "full_text": "the whole"}}, REPOST),
        ({"id": "2", "text": "RT @a: the whole", "referenced_tweets": [{"type": "retweeted", "id": "1"}]}, REPOST),
        ({"text": "RT", "referenced_tweets": [{"type": "retweeted", "id": "1", "text": "the whole"}]}, REPOST),
        (
            {
                "data": [{"id": "2", "text": "RT @a: cut…", "referenced_tweets": [{"type": "retweeted", "id": "1"}]}],
                "includes": {
                    "tweets": [{"id": "9", "text": "x"}, {"id": "1", "text": "c", "note_tweet": {"text": "the whole"}}]
                },
                "meta": {"result_count": 1},
            },
            REPOST,
        ),
    ],
)
def test_tweets_give_their_full_text_and_their_originals_post(record, role):
    deleted = {"delete": {"status": {"id": 1}}}
    assert posts([record, deleted]) == [("the whole", role, 0), ("delete notice", DELETION, 0)]


def test_notices_are_counted_by_kind_even_alone():
    records = [{"limit": {"track": 5}}, {"delete": {"status": {"id_str": "3"}}}, {"meta": {"result_count": 0}}]
    assert posts(records) == [("limit notice", None, None), ("delete notice", DELETION, 0), ("meta notice", None, None)]
    assert column(records, POST)[1] == column([{"id": 3, "text": "a"}], POST)[0]


def test_a_page_gives_each_tweet_with_its_own_fields():
    page = {"data": [{"id": "1", "text": "a", "lang": "en"}, {"id": "2", "text": "b", "lang": "de"}]}
    assert column([page, {"data": [], "meta": {}}], "lang", columns=("lang",)) == ["en", "de", None]
    assert notes([page, {"data": [], "meta": {}}]) == [None, None, "meta notice"]


def test_distinct_ids_are_distinct_posts_and_no_id_is_no_column():
    assert len(set(column([{"id": 10**18 + n, "text": "a"} for n in range(20_000)], POST))) == 20_000
    assert not {POST, ROLE} & set(batches([{"text": "a"}])[0].schema.names)


def test_retweets_without_an_id_are_told_apart_by_their_text():
    retweets = [{"text": "RT", "retweeted_status": {"text": text}} for text in "aab"]
    assert posts(retweets) == [("a", REPOST, 0), ("a", REPOST, 0), ("b", REPOST, 1)]


def test_a_text_column_is_taken_as_it_stands():
    (batch,) = batches([{"id": 2, "text": "RT", "retweeted_status": {"id": 1, "text": "a"}}], text_column="text")
    assert (batch[TEXT].to_pylist(), POST in batch.schema.names) == ([b"RT"], False)


def commit(collection, operation="create", **record):
    change = {"operation": operation, "collection": f"app.bsky.{collection}", "rkey": "3k"}
    return {"did": "did:plc:a", "kind": "commit", "commit": change | ({"record": record} if record else {})}


def test_bluesky():
    view = {"uri": "at://did:plc:a/app.bsky.feed.post/3k", "record": {"$type": "app.bsky.feed.post", "text": "a b"}}
    records = [
        commit("feed.like", subject={"uri": view["uri"]}),
        commit("feed.post", text="a b"),
        view,
        {"feed": [{"post": view}, {"post": view, "reason": {"$type": "app.bsky.feed.defs#reasonRepost"}}]},
        commit("feed.post", "delete"),
        commit("graph.follow", "delete"),
        commit("actor.profile", description="private"),
        {"did": "did:plc:a", "kind": "identity", "identity": {}},
        view["record"],
        {"$type": "app.bsky.feed.repost", "subject": {}},
    ]
    others = ["follow notice", "event notice", "identity notice", "a b", "repost notice"]
    assert posts(records) == [
        ("like notice", None, None),
        *[("a b", ORIGINAL, 0)] * 3,
        ("a b", REPOST, 0),
        ("delete notice", DELETION, 0),
        *((other, None, None) for other in others),
    ]


def test_events_are_no_fault_under_a_text_column_but_posts_without_it_are():
    records = [commit("feed.like", subject="x"), commit("feed.post", text="a"), commit("feed.post", text="b", alt="c")]
    assert notes(records, text_column="commit.record.alt") == ["like notice", "no text field", None]


def test_mastodon():
    link = '<a href="https://a.example/tags/x">#<span>x</span></a> @<span>ann</span>'
    status = {"id": "1", "content": f"<p>a &amp; {link}<br />b</p><p>&lt;3</p>", "reblog": None, "spoiler_text": ""}
    records = [
        status,
        {"id": "2", "content": "", "reblog": status},
        {"event": "update", "payload": json.dumps(status)},
        {"event": "delete", "payload": "1"},
        {"event": "notification", "payload": "{}"},
        {"event": "update", "payload": '{"id": "cut'},
    ]
    text = "a & #x @ann\nb\n\n<3"
    assert posts(records) == [
        *((text, role, 0) for role in (ORIGINAL, REPOST, ORIGINAL)),
        ("delete notice", DELETION, 0),
        ("event notice", None, None),
        ("malformed", None, None),
    ]


def test_a_mastodon_outbox():
    actor = {"actor": "https://a.example/users/ann"}
    items = [
        actor | {"type": "Create", "object": {"id": "https://a.example/1", "type": "Note", "content": "<p>a b</p>"}},
        actor | {"type": "Announce", "object": "https://b.example/2"},
    ]
    outbox = json.dumps({"type": "OrderedCollection", "orderedItems": items}, indent=2)
    assert posts(outbox) == [("a b", ORIGINAL, 0), ("repost notice", None, None)]


def test_reddit():
    fields = [{"body": "a b"}, {"body": "[deleted]"}, {"body": "[removed]"}]
    fields += [{"title": "c", "selftext": text} for text in ("d e", "", "[removed]", None)]
    records = [{"id": "x", "subreddit": "r"} | own for own in fields]
    expected = [("a b", ORIGINAL, 0), *[("empty", None, None)] * 2, ("c\nd e", ORIGINAL, 1), *[("c", ORIGINAL, 1)] * 3]
    assert posts(records) == expected
    assert posts([{"kind": "Listing", "data": {"children": [{"kind": "t1", "data": r} for r in records]}}]) == expected


def test_look_alike_records_are_no_networks():
    assert texts([{"id": 1, "content": "a <b> c"}]) == ["a <b> c"]
    assert texts([{"id": 1, "body": "[deleted]"}]) == ["[deleted]"]
    assert texts([{"text": "a", "subreddit": "r", "body": "b"}]) == ["a"]
    assert texts([{"tokens": ["a"], "subreddit": "r", "body": "b"}]) == [["a"]]
    assert texts([{"type": "Create", "actor": "ann", "message": "a b"}]) == ["a b"]
