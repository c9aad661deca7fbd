"""The settings that follow the corpus, where the user has left them open."""

import dataclasses
import math
from typing import Any

from spark_emb.settings import Settings

LARGE_CORPUS = 10_000_000  # tokens, from which the usual settings hold
_USUAL_SAMPLE, _USUAL_EPOCHS = 1e-4, 5
_MOST_EPOCHS = 100


def settled(settings: Settings, tokens: int) -> Settings:
    """Subsampling spares all words that are seen too seldom to spare any, and a small corpus is seen more often."""
    smallness = max(1, LARGE_CORPUS / max(tokens, 1))
    chosen: dict[str, Any] = {
        "sample": float(f"{min(1, _USUAL_SAMPLE * smallness):.1g}"),
        "epochs": min(_MOST_EPOCHS, round(_USUAL_EPOCHS * math.sqrt(smallness))),
    }
    return dataclasses.replace(settings, **{name: chosen[name] for name in chosen if getattr(settings, name) is None})
