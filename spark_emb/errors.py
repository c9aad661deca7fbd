"""Errors whose message is written for the person running the job."""

import difflib
from collections.abc import Iterable


class SparkEmbError(Exception):
    """Says what happened, where, and what to do."""


class SettingError(SparkEmbError, ValueError):
    """A setting is unknown, out of range, or asks for more than the cluster has."""


class InputError(SparkEmbError):
    """The input is missing, unreadable or empty."""


class ModelError(SparkEmbError):
    """A model cannot be read from, or written to, a path."""


class TrainingError(SparkEmbError):
    """Spark could not run the job, or training diverged."""


class LostPartitionError(TrainingError):
    """A dataset that cannot be computed again went down with its executor."""


class UnknownWordError(SparkEmbError, KeyError):
    """A query word has no vector."""

    __str__ = Exception.__str__  # KeyError would print the message's repr


def suggestion(name: str, known: Iterable[str], count: int = 1) -> str:
    nearest = difflib.get_close_matches(name, list(known), count)
    return f" Did you mean {' or '.join(nearest)}?" if nearest else ""
