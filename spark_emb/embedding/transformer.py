"""A pretrained transformer, run by PyTorch."""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from spark_emb.embedding.networks import Split, as_texts
from spark_emb.embedding.pretrained import Pretrained, cap_hub_timeout
from spark_emb.errors import ModelError

_TOKENS_AT_ONCE = 2048  # more only push the activations out of the cache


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


def _words(text: str, encoding: Any, states: np.ndarray) -> tuple[list[str], np.ndarray]:
    """A word is what the model's tokenizer takes for one, and its vector is the mean of its pieces'."""
    words, vectors, offsets = [], [], encoding.offsets
    for number, group in itertools.groupby(range(len(states)), encoding.word_ids.__getitem__):
        pieces = list(group)
        if number is not None and (word := text[offsets[pieces[0]][0] : offsets[pieces[-1]][1]].strip()):
            words.append(word)
            vectors.append(states[pieces].mean(axis=0))
    return words, np.array(vectors, np.float32).reshape(-1, states.shape[1])


class Transformer:
    def __init__(self, model: Pretrained) -> None:
        import torch
        import transformers

        transformers.logging.disable_progress_bar()
        transformers.logging.set_verbosity_error()
        cap_hub_timeout()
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
        self.dim, self.top_layer, self._lower_case = config.hidden_size, config.num_hidden_layers, model.lower_case

    def split(self, batch: pa.Array, prompt: str) -> list[Split]:
        texts = [prompt + text for text in as_texts(batch)]
        if self._lower_case:
            texts = [text.lower() for text in texts]
        encodings = self._tokenizer(texts, truncation=True, max_length=self.max_tokens).encodings
        unknown = self._tokenizer.unk_token_id
        return [
            Split(
                tokens=encoding.ids,
                words=functools.partial(_words, text, encoding),
                length=encoding.special_tokens_mask.count(0),
                unknown=encoding.ids.count(unknown),
                is_cut=bool(encoding.overflowing),
                is_damaged="\ufffd" in text,
            )
            for text, encoding in zip(texts, encodings, strict=True)
        ]

    def states(self, sequences: list[tuple[int, ...]], layer: int | None) -> Iterator[np.ndarray]:
        import torch

        while sequences:
            count = max(1, _TOKENS_AT_ONCE // len(sequences[0]))
            chosen, sequences = sequences[:count], sequences[count:]
            lengths = np.array([len(ids) for ids in chosen])
            mask = np.arange(lengths[0]) < lengths[:, None]
            ids = np.full(mask.shape, self._tokenizer.pad_token_id or 0)
            ids[mask] = [token for sequence in chosen for token in sequence]
            inputs = {"input_ids": torch.from_numpy(ids), "attention_mask": torch.from_numpy(mask).long()}
            with torch.inference_mode():
                result = self._network(**inputs, output_hidden_states=layer is not None)
            padded = result.last_hidden_state if layer is None else result.hidden_states[layer]
            yield from (states[:length] for length, states in zip(lengths, padded.numpy(), strict=True))
