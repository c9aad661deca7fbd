"""The public functions. Each imports what it needs when called, so that `load` never imports pyspark."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from spark_emb.settings import Settings

if TYPE_CHECKING:
    from spark_emb.embedding.model import Embedding
    from spark_emb.storage import Uri


def train(source: Any, output: Uri | None = None, *, config: Uri | None = None, **settings: Any) -> Embedding:
    """Train on paths, a DataFrame, or a list of texts or of token lists.

    The keywords are the settings of docs/settings.md, and they beat the TOML file `config`.
    With `output`, the model is saved there, and a run that was interrupted resumes.
    """
    checked = Settings.of(config, **settings)
    from spark_emb.spark.train import train as run

    return run(source, output, checked)


def load(uri: Uri) -> Embedding:
    """Open a model, without Java."""
    from spark_emb.embedding.model import read_embedding
    from spark_emb.storage import locate

    return read_embedding(locate(uri))
