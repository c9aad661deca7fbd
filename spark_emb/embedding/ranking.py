"""The two ways to rank words beside a word: by what could replace it, or by what goes with it."""

from typing import Any

import numpy as np

from spark_emb.errors import SettingError
from spark_emb.settings import RANKINGS, WORD_NOISE_EXPONENT

SIMILAR, TOGETHER = RANKINGS


def _can_rank_together(settings: dict[str, Any]) -> bool:
    return settings.get("model") in ("skipgram", "cbow") and settings.get("loss") in ("ns", "softmax")


def chosen_ranking(by: str | None, info: dict[str, Any]) -> str:
    """Unless told, a model of events ranks by what goes together."""
    settings = info.get("settings", {})
    if by is None:
        return TOGETHER if settings.get("group_by") and _can_rank_together(settings) else SIMILAR
    if by not in RANKINGS:
        raise SettingError(f"--by must be {' or '.join(RANKINGS)}, not {by!r}.")
    if by == TOGETHER and (not _can_rank_together(settings) or "imported" in info):
        raise SettingError("--by together needs a skip-gram or CBOW model that was trained here, without --loss hs.")
    return by


def log_priors(counts: np.ndarray, info: dict[str, Any]) -> np.ndarray:
    """Negative sampling fits input · output to a word's likelihood over its rate as noise. This adds that rate back."""
    settings = info["settings"]
    if settings["loss"] == "softmax":
        return np.zeros(len(counts), np.float32)
    noise = np.maximum(counts, 1) ** float(settings.get("noise_exponent", WORD_NOISE_EXPONENT))
    priors: np.ndarray = np.log(settings["negatives"] * noise / noise.sum()).astype(np.float32)
    return priors
