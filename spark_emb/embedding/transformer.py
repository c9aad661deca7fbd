"""Features from a pretrained transformer: a vector for each document, or for each word in its context."""

import contextlib
import functools
import itertools
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from spark_emb.embedding.matrices import matrix, vector_column
from spark_emb.embedding.parts import Part
from spark_emb.embedding.pretrained import Pretrained
from spark_emb.errors import ModelError, SettingError
from spark_emb.text.tokenizer import as_batch, is_token_arrays

_VECTOR = pa.list_(pa.float32())
_TYPES = {"document": _VECTOR, "words": pa.list_(pa.struct({"word": pa.string(), "vector": _VECTOR}))}
_TEXTS_SORTED = {"document": 2048, "words": 128}
_TOKENS_AT_ONCE = 2048  # more only push the activations out of the cache
_POOL = {
    "mean": lambda states: states.mean(axis=0),
    "cls": lambda states: states[0],
    "max": lambda states: states.max(axis=0),
    "lasttoken": lambda states: states[-1],
}


def _positions(network: Any) -> int:
    """RoBERTa and its kin count positions from after their padding's id. Relative positions have no limit to read."""
    stated = getattr(network.config, "max_position_embeddings", 0)
    padding = getattr(getattr(network, "embeddings", None), "padding_idx", None)
    return 512 if stated <= 0 else stated if padding is None else stated - padding - 1


@contextlib.contextmanager
def _loading(part: str, model: Pretrained) -> Iterator[None]:
    """Each file has a reader of its own, whose errors may quote it."""
    try:
        yield
    except Exception as error:  # noqa: BLE001
        if isinstance(error, OSError | ImportError):  # these name a missing file or package
            reason = " ".join(str(error).split())[:300]
        else:
            reason = (
                f"a file is damaged, or of a kind that this version of transformers lacks ({type(error).__name__}). "
                "Fetch the model again, or upgrade transformers."
            )
        raise ModelError(f"Cannot load the {part} of {model.source}: {reason}") from None


class _Network:
    def __init__(self, model: Pretrained) -> None:
        import torch
        import transformers

        transformers.logging.disable_progress_bar()
        transformers.logging.set_verbosity_error()
        options: dict[str, Any] = {"revision": model.revision, "trust_remote_code": False}
        with _loading("network", model):
            network, loading = transformers.AutoModel.from_pretrained(
                model.source, dtype=torch.float32, output_loading_info=True, **options
            )
        with _loading("tokenizer", model):
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(model.source, **options)
        if missing := [key for key in loading["missing_keys"] if "pooler" not in key]:
            raise ModelError(f"{model.source} lacks weights, such as {min(missing)}.")
        if len(self._tokenizer) <= len(self._tokenizer.all_special_ids):
            raise ModelError(f"{model.source} lacks its tokenizer's files.")
        if not self._tokenizer.is_fast:
            raise ModelError(f"{model.source} has no tokenizer.json, which is needed to find its words and cut texts.")
        config = network.config
        config.use_cache = False
        self._network = network.get_encoder() if config.is_encoder_decoder else network
        self.max_tokens = min(model.max_tokens or self._tokenizer.model_max_length, _positions(network))
        self.dim, self.unknown = config.hidden_size, self._tokenizer.unk_token_id

    def split(self, texts: list[str]) -> list[Any]:
        return list(self._tokenizer(texts, truncation=True, max_length=self.max_tokens).encodings)

    def states(self, sequences: list[list[int]]) -> Iterator[tuple[int, np.ndarray]]:
        """Each sequence that is not empty, by its number. Those of like length run together, to spare padding."""
        import torch

        order = sorted((i for i, ids in enumerate(sequences) if ids), key=lambda i: -len(sequences[i]))
        while order:
            count = max(1, _TOKENS_AT_ONCE // len(sequences[order[0]]))
            chosen, order = order[:count], order[count:]
            lengths = np.array([len(sequences[i]) for i in chosen])
            mask = np.arange(lengths[0]) < lengths[:, None]
            ids = np.full(mask.shape, self._tokenizer.pad_token_id or 0)
            ids[mask] = [token for i in chosen for token in sequences[i]]
            with torch.inference_mode():
                result = self._network(input_ids=torch.from_numpy(ids), attention_mask=torch.from_numpy(mask).long())
            for i, length, states in zip(chosen, lengths, result.last_hidden_state.numpy(), strict=True):
                yield i, states[:length]


# Spark reuses its Python workers, so each loads the model once.
_network = functools.lru_cache(1)(_Network)
_ONE_AT_A_TIME = threading.Lock()  # PyTorch uses every core itself


def _texts(batch: pa.Array) -> list[str]:
    if is_token_arrays(batch.type):
        return [" ".join(str(token) for token in tokens or () if token is not None) for tokens in batch.to_pylist()]
    return [(text or b"").decode(errors="replace") for text in batch.cast(pa.large_binary()).to_pylist()]


def _words(text: str, encoding: Any, states: np.ndarray) -> list[dict[str, Any]]:
    """A word is what the model's tokenizer takes for one, and its vector is the mean of its pieces'."""
    words, offsets = [], encoding.offsets
    for number, group in itertools.groupby(range(len(states)), encoding.word_ids.__getitem__):
        pieces = list(group)
        if number is not None and (word := text[offsets[pieces[0]][0] : offsets[pieces[-1]][1]].strip()):
            words.append({"word": word, "vector": states[pieces].mean(axis=0)})
    return words


@dataclass(frozen=True)
class TransformerFeatures:
    """Small enough to send to the executors, which load the network themselves."""

    model: Pretrained
    kind: str

    def __post_init__(self) -> None:
        if self.kind not in _TYPES:
            raise SettingError(f"A transformer gives --as document or --as words, not --as {self.kind}.")

    @property
    def type(self) -> pa.DataType:
        return _TYPES[self.kind]

    @property
    def is_slow(self) -> bool:
        return True

    def _documents(self, network: _Network, sequences: list[list[int]], null: np.ndarray) -> pa.Array:
        vectors = np.zeros((len(sequences), network.dim), np.float32)
        for i, states in network.states(sequences):
            vectors[i] = _POOL[self.model.pooling](states)
        if self.model.normalize:
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vector_column(vectors, null)

    def _part(self, batch: pa.Array, nulls: bool) -> Part:
        network, null = _network(self.model), batch.is_null().to_numpy(zero_copy_only=False)
        prompt = self.model.prompt if self.kind == "document" else ""
        texts = [prompt + text for text in _texts(batch)]
        if self.model.lower_case:
            texts = [text.lower() for text in texts]
        encodings = network.split(texts)
        sequences: list[list[int]] = [
            [] if absent else encoding.ids for encoding, absent in zip(encodings, null, strict=True)
        ]
        if self.kind == "document":
            column = self._documents(network, sequences, null & nulls)
        else:
            words = {i: _words(texts[i], encodings[i], states) for i, states in network.states(sequences)}
            column = pa.array([words.get(i, []) for i in range(len(texts))], self.type, mask=null & nulls)
        lengths = np.array([encoding.special_tokens_mask.count(0) for encoding in encodings])
        unknown = sum(ids.count(network.unknown) for ids in sequences)
        cut = sum(bool(encoding.overflowing) for encoding in encodings)
        return Part(column, lengths, np.array(["\ufffd" in text for text in texts]), unknown, cut)

    def in_parts(self, batch: pa.Array, nulls: bool = True) -> Iterator[Part]:
        for first in range(0, len(batch), _TEXTS_SORTED[self.kind]):
            with _ONE_AT_A_TIME:
                part = self._part(batch[first : first + _TEXTS_SORTED[self.kind]], nulls)
            yield part


class Transformer:
    """A pretrained model in this process. `cut_texts` counts the texts that were longer than it can take."""

    def __init__(self, model: Pretrained) -> None:
        self._model, self.cut_texts = model, 0
        self.dim, self.max_tokens = _network(model).dim, _network(model).max_tokens

    def embed(self, documents: Iterable[Any], as_: str = "document") -> Any:
        """A matrix; or with `words`, a list of (word, vector) for each text."""
        parts = list(TransformerFeatures(self._model, as_).in_parts(as_batch(documents), nulls=False))
        self.cut_texts += sum(part.cut for part in parts)
        column = pa.chunked_array([part.column for part in parts], _TYPES[as_])
        if as_ == "document":
            return np.require(matrix(column, self.dim), requirements="W")
        return [[(word["word"].as_py(), np.array(word["vector"].values)) for word in text] for text in column]
