"""The settings of a refresh: the store's own, under those that the run is given."""

from typing import Any

from spark_emb import settings as groups
from spark_emb.errors import SettingError
from spark_emb.settings import RefreshSettings, flag
from spark_emb.storage import without_secrets

Manifest = dict[str, Any]
# Changing one of these would make a different space, or different tokens.
_FIXED = (
    "noise_exponent",
    "dim",
    "model",
    "loss",
    "ngrams",
    "buckets",
    "tokenizer",
    "phrases",
    "phrase_passes",
    "phrase_threshold",
)
_BOUNDS = ("max_bad_share", "max_score_drop", "min_volume", "max_volume", "min_signal", "min_cosine", "max_lost")
_ONE_RUN_ONLY = ("stop_words", "init", "init_from", "retry", "drop")


def heritable(settings: RefreshSettings, earlier: Manifest | None) -> dict[str, Any]:
    """A bound that is loosened to let one day through must not stay loose, so bounds are set at the start."""
    values = settings.in_groups(groups.INPUT, groups.EVENTS, groups.TEXT, groups.MODEL, groups.STORE, groups.CHECKS)
    values["evaluate"] = [without_secrets(file) for file in settings.evaluate]
    if earlier:
        values |= {name: earlier["refresh"].get(name, getattr(RefreshSettings, name)) for name in _BOUNDS}
    left_open = {name for name in ("sample", "epochs") if values[name] is None}  # the first run's choice holds
    return {name: value for name, value in values.items() if name not in (*_ONE_RUN_ONLY, *left_open)}


def check_refreshable(settings: RefreshSettings) -> RefreshSettings:
    if settings.model not in ("skipgram", "cbow"):
        raise SettingError(f"A store serves skip-gram and CBOW, not --model {settings.model}.")
    if settings.loss != "ns":
        raise SettingError(
            f"A store serves skip-gram and CBOW with negative sampling, not --loss {settings.loss}, "
            "whose output rows do not carry over to a changed vocabulary."
        )
    return settings


def inherited(earlier: Manifest, given: dict[str, Any]) -> RefreshSettings:
    trained_with = {
        name: value
        for name, value in earlier.get("settings", {}).items()
        if name not in ("partitions", "threads", "rounds")
    }
    stored = trained_with | {"dim": earlier["dim"]} | earlier.get("refresh", {})
    own = RefreshSettings(**stored)
    settings = RefreshSettings(**{"tokenizer": earlier["tokenizer"]["name"]} | stored | given)
    for name in _FIXED:
        if name in stored and getattr(own, name) != getattr(settings, name):
            raise SettingError(f"The store has {flag(name)} {getattr(own, name)}, which a refresh cannot change.")
    if settings.ngrams != own.ngrams:
        raise SettingError("The model has no n-grams, and a refresh cannot add them.")
    return check_refreshable(settings)
