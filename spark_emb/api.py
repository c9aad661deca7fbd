"""The public functions. Each imports what it needs when called, so that a query never imports pyspark.

Their keywords are the settings of docs/settings.md, and beat the TOML file `config`.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from spark_emb.errors import SettingError
from spark_emb.settings import EmbedSettings, EventSettings, NeighborSettings, RefreshSettings, RunSettings, Settings

if TYPE_CHECKING:
    from spark_emb.analysis.drift import Comparison
    from spark_emb.analysis.evaluation import Score
    from spark_emb.embedding.contextual import PretrainedModel
    from spark_emb.embedding.model import Embedding
    from spark_emb.embedding.parts import Mapper
    from spark_emb.engines.interface import Engine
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


def load_transformer(model: Uri) -> PretrainedModel:
    """Open a pretrained transformer, by its folder or its name on the Hugging Face hub. Needs no Java."""
    from spark_emb.embedding.contextual import PretrainedModel
    from spark_emb.embedding.pretrained import find_pretrained

    return PretrainedModel(find_pretrained(model))


def load_elmo(folder: Uri, tokenizer: str | None = None) -> PretrainedModel:
    """Open a folder with ELMo's options and weights. `tokenizer="whitespace"` takes text that is split already."""
    from spark_emb.embedding.contextual import PretrainedModel
    from spark_emb.embedding.pretrained import as_elmo

    return PretrainedModel(as_elmo(folder, EmbedSettings.of(tokenizer=tokenizer).tokenizer))


def _mapper(
    model: Embedding | Uri, settings: EmbedSettings, find: Callable[[Uri], Place]
) -> tuple[Mapper, dict[str, Any]]:
    from spark_emb.embedding import pretrained
    from spark_emb.embedding.contextual import ContextualFeatures
    from spark_emb.embedding.features import BY_ID, Featurizer
    from spark_emb.lake.store import split_version
    from spark_emb.settings import FEATURES
    from spark_emb.storage import without_secrets

    if isinstance(model, str | os.PathLike) and pretrained.is_pretrained(model, find):
        if settings.weight != "none":
            raise SettingError("A pretrained network does not take --weight.")
        found = pretrained.find_pretrained(model, settings.tokenizer)
        features = ContextualFeatures(found, settings.as_ or "document", settings.layer)
        used = {"as_": features.kind, "layer": settings.layer, "tokenizer": settings.tokenizer}
        return features, {"model": str(model), "version": found.revision, "settings": used}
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

    `model` may be a pretrained transformer or ELMo. `Embedding.embed` gives the same features without Spark.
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


def write_neighbors(
    model: Embedding | Uri,
    output: Uri,
    k: int = 20,
    *,
    among: Uri | Iterable[str | int] | None = None,
    config: Uri | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Write every word's k best neighbours as Parquet, and return the table's manifest.

    `among` limits the candidates to some words, or to those in a file.
    """
    checked = NeighborSettings.of(config, **settings)
    from spark_emb.lake.store import find_model
    from spark_emb.pipeline.neighbors import write_neighbors as run

    def find(engine: Engine) -> Embedding | Place:
        return find_model(model, engine.locate) if isinstance(model, str | os.PathLike) else model

    return run(find, output, k, among, checked)


def evaluate(model: Embedding | Uri, file: Any, *, by: str | None = None, **settings: Any) -> Score:
    """Score a model on a file of analogies or of rated word pairs, or on held-out events.

    Events are read by the columns that the model was trained on, or that the keywords name. They may be a DataFrame.
    """
    from spark_emb.analysis import evaluation

    embedding, given = _opened(model), EventSettings.of(**settings)
    is_path = isinstance(file, str | os.PathLike)
    names_events = given.group_by or given.text_column or not is_path
    if not names_events and not embedding.info.get("settings", {}).get("group_by"):
        return evaluation.evaluate(embedding, file)
    from spark_emb.engines.choosing import run_job
    from spark_emb.pipeline import held_out
    from spark_emb.pipeline.sources import as_source

    checked, tokenizer = held_out.as_trained(given, embedding.info), embedding.tokenizer

    def read(engine: Engine) -> evaluation.Successions | None:
        if names_events or checked.where or checked.format:
            return held_out.read_successions(engine, as_source(file), tokenizer, checked)
        return held_out.events_if_any(engine, file, tokenizer, checked)

    if (pairs := run_job(read, checked)) is None:
        return evaluation.evaluate(embedding, file)
    return evaluation.hit_rate(embedding, os.path.basename(file) if is_path else "events", pairs, by)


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
