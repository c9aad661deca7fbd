"""The public functions. Each imports what it needs when called, so that a query never imports pyspark.

Their keywords are the settings of docs/settings.md, and beat the TOML file `config`.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from spark_emb.errors import SettingError
from spark_emb.settings import EmbedSettings, RefreshSettings, RunSettings, Settings

if TYPE_CHECKING:
    from spark_emb.analysis.drift import Comparison
    from spark_emb.analysis.evaluation import Score
    from spark_emb.embedding.model import Embedding
    from spark_emb.embedding.parts import Mapper
    from spark_emb.embedding.transformer import Transformer
    from spark_emb.storage import Place, Uri


def _paths(inputs: Uri | Sequence[Uri]) -> list[Uri]:
    return [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)


def _opened(model: Embedding | Uri, find: Callable[[Uri], Place] | None = None) -> Embedding:
    from spark_emb.embedding.model import read_embedding
    from spark_emb.lake.store import find_model
    from spark_emb.storage import locate

    return read_embedding(find_model(model, find or locate)) if isinstance(model, str | os.PathLike) else model


def load(uri: Uri) -> Embedding:
    """Open a model, a store's current version, or STORE@VERSION. Needs no Java."""
    return _opened(uri)


def train(source: Any, output: Uri | None = None, *, config: Uri | None = None, **settings: Any) -> Embedding:
    """Train on paths, a DataFrame, or a list of texts or of token lists.

    With `output`, the model is saved there, and a run that was interrupted resumes.
    """
    checked = Settings.of(config, **settings)
    from spark_emb.pipeline.train import train as run

    return run(source, output, checked)


def load_transformer(model: Uri) -> Transformer:
    """Open a pretrained transformer, by its folder or its name on the Hugging Face hub. Needs no Java."""
    from spark_emb.embedding.pretrained import find_pretrained
    from spark_emb.embedding.transformer import Transformer

    return Transformer(find_pretrained(model))


def _mapper(
    model: Embedding | Uri, settings: EmbedSettings, find: Callable[[Uri], Place]
) -> tuple[Mapper, dict[str, Any]]:
    from spark_emb.embedding import pretrained
    from spark_emb.embedding.features import BY_ID, Featurizer
    from spark_emb.embedding.transformer import TransformerFeatures
    from spark_emb.lake.store import split_version
    from spark_emb.settings import FEATURES
    from spark_emb.storage import without_secrets

    if isinstance(model, str | os.PathLike) and pretrained.is_pretrained(model, find):
        if settings.tokenizer or settings.weight != "none":
            raise SettingError("A transformer takes neither --tokenizer nor --weight.")
        features = TransformerFeatures(pretrained.find_pretrained(model), settings.as_ or "document")
        return features, {"model": str(model), "version": features.model.revision, "settings": {"as_": features.kind}}
    embedding = _opened(model, find)
    name = without_secrets(model) if isinstance(model, str | os.PathLike) else None
    if name and settings.as_ in BY_ID:
        store, version = split_version(model, find)  # type: ignore[arg-type]
        if store and not version:
            raise SettingError(
                f"--as {settings.as_} gives word ids, which change with each version. "
                f"Name one, such as {store}@{embedding.info['version']}."
            )
    featurizer = Featurizer(embedding, settings)
    used = settings.in_groups(FEATURES) | {"as_": featurizer.kind}
    return featurizer, {"model": name, "version": embedding.info.get("version"), "settings": used}


def embed(
    model: Embedding | Uri, source: Any, output: Uri | None = None, *, config: Uri | None = None, **settings: Any
) -> Any:
    """Add the column `features` to a DataFrame; or, with `output`, write a table and return its manifest.

    `model` may be a pretrained transformer. `Embedding.embed` gives the same features without Spark.
    """
    checked = EmbedSettings.of(config, **settings)
    from spark_emb.engines.choosing import is_dataframe

    if output is not None:
        from spark_emb.pipeline.rows import write_rows
        from spark_emb.pipeline.sources import Inputs, as_source

        readable = as_source(source) if hasattr(source, "columns") else Inputs(_paths(source))
        return write_rows(readable, output, "features", lambda find: _mapper(model, checked, find), checked)
    if not is_dataframe(source):
        raise SettingError(
            "Give an output for files, or a Spark DataFrame. For a list of texts, call embedding.embed(texts)."
        )
    from spark_emb.engines.spark.frames import add_column
    from spark_emb.engines.spark.hadoop import locate_in

    mapper, _ = _mapper(model, checked, lambda uri: locate_in(source.sparkSession, uri))
    rows = source.where(checked.where) if checked.where else source
    return add_column(rows, mapper, "features", checked.text_column, checked.scratch)


def refresh(
    inputs: Uri | Sequence[Uri], store: Uri, run_id: str, *, config: Uri | None = None, **settings: Any
) -> dict[str, Any]:
    """Add a version to a store. The outcome's `status` is promoted, rejected, unchanged or outdated."""
    given = RefreshSettings.chosen(config, **settings)
    RefreshSettings(**given)
    from spark_emb.lake.refresh import refresh as run

    return run(_paths(inputs), store, run_id, given)


def forget(target: Uri, words: str | Iterable[str], *, config: Uri | None = None, **settings: Any) -> dict[str, Any]:
    """Remove words, and phrases that hold them, from a model or from all of a store. Says how many each lost."""
    checked = RunSettings.of(config, **settings)
    from spark_emb.lake.forgetting import forget as run

    return run(target, [words] if isinstance(words, str) else [str(word) for word in words], checked)


def evaluate(model: Embedding | Uri, file: Uri) -> Score:
    """Score a model on a file of analogies or of rated word pairs."""
    from spark_emb.analysis.evaluation import evaluate as score

    return score(_opened(model), file)


def compare(old: Embedding | Uri, new: Embedding | Uri, k: int = 10) -> Comparison:
    """How far a model has moved from an earlier one."""
    from spark_emb.analysis.drift import compare as measure

    return measure(_opened(old), _opened(new), k)


def import_vectors(
    file: Uri, limit: int | None = None, member: str | None = None, encoding: str = "utf-8"
) -> Embedding:
    """Read a word2vec, GloVe or fastText file, or a saved MLlib model."""
    from spark_emb.formats.importing import import_embedding
    from spark_emb.storage import locate

    return import_embedding(locate(file), limit, member, encoding)


def export_vectors(model: Embedding | Uri, format: str, output: Uri, overwrite: bool = False) -> int:
    """Write another tool's format. Returns how many words had their white space replaced."""
    from spark_emb.formats.exporting import export_embedding
    from spark_emb.storage import locate

    return export_embedding(_opened(model), format, locate(output), overwrite)
