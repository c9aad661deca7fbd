"""What a file's name and folders say, in a folder and in an archive alike."""

import posixpath
import re
import urllib.parse
from collections.abc import Collection

from spark_emb.compression import SUFFIXES

_HIDDEN = re.compile(r"(^|/)(\.(?!\.?/)|_[^/=]*(/|$))|\._COPYING_$")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_TWEETS = re.compile(r"(.*/)?tweets?(-part\d+)?\.js", re.DOTALL)
_BESIDE_TWEETS = re.compile(r"[^/]+\.js$|(tweets?|direct_messages?(_group)?|profile)_media/")
_ACCOUNT_PAGE = "Your archive.html"
_OF_AN_ACCOUNT = re.compile(
    rf"(^|/)(data/({_BESIDE_TWEETS.pattern})|{re.escape(_ACCOUNT_PAGE)}$"
    r"|direct-messages?[^/]*\.js$|assets/(js|images|fonts)/)"
)


def is_hidden(relative_path: str) -> bool:
    """As in Spark: a name that starts with a dot or an underscore, unless it is a key=value folder."""
    return bool(_HIDDEN.search(relative_path))


def suffix_of(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def without_codec_suffix(name: str) -> str:
    return posixpath.splitext(name)[0] if suffix_of(name) in SUFFIXES else name


def partition_values(path: str) -> dict[str, str | None]:
    """From the key=value folders directly above a file."""
    pairs: list[tuple[str, str | None]] = []
    for folder in reversed(path.split("/")[:-1]):
        key, equals, value = folder.partition("=")
        if not key or not equals:
            break
        pairs.append((urllib.parse.unquote(key), None if value == _NULL_PARTITION else urllib.parse.unquote(value)))
    return dict(reversed(pairs))


def is_account_tweets(path: str) -> bool:
    return bool(_TWEETS.fullmatch(path))


def may_be_of_an_account(path: str) -> bool:
    """For a tar, whose other names are not known in advance."""
    return bool(_OF_AN_ACCOUNT.search(path))


def private_parts_of_accounts(paths: Collection[str]) -> set[str]:
    """In a Twitter account archive, all but the tweets: direct messages, media, contacts and the viewer."""
    folders = {path[: path.rfind("/") + 1] for path in paths if path.endswith(".js") and is_account_tweets(path)}
    others = [path for path in paths if not is_account_tweets(path)] if folders else []
    private: set[str] = set()
    for folder in folders:
        beside = [path for path in others if path.startswith(folder)]
        if not any(_BESIDE_TWEETS.match(path, len(folder)) for path in beside):
            continue
        top = folder.removesuffix("data/")
        private.update(beside, (path for path in others if path.startswith((f"{top}assets/", top + _ACCOUNT_PAGE))))
    return private
