"""Find and check ELMo's two published files: options as JSON, and weights as HDF5."""

import contextlib
import importlib.util
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spark_emb.errors import ModelError

CHARACTERS = 261  # the bytes, and five marks
_MOST_CHARACTERS_IN_A_WORD, _MOST_LAYERS = 1024, 64


def cell_name(direction: int, layer: int) -> str:
    return f"RNN_{direction}/RNN/MultiRNNCell/Cell{layer}/LSTMCell"


@dataclass(frozen=True)
class ElmoFiles:
    """The options, and where the weights are."""

    weights: str
    written: int  # so that a file that was replaced is loaded again
    character_dim: int
    word_length: int
    filters: tuple[tuple[int, int], ...]  # their width and their count
    activation: str
    highways: int
    layers: int
    cell_dim: int
    state_dim: int
    cell_clip: float
    state_clip: float
    skips: bool

    def shapes(self) -> dict[str, tuple[int, ...]]:
        features, gates = sum(count for _, count in self.filters), 4 * self.cell_dim
        shapes: dict[str, tuple[int, ...]] = {"char_embed": (CHARACTERS, self.character_dim)}
        for number, (width, count) in enumerate(self.filters):
            shapes[f"CNN/W_cnn_{number}"] = 1, width, self.character_dim, count
            shapes[f"CNN/b_cnn_{number}"] = (count,)
        for number in range(self.highways):
            for part in ("carry", "transform"):
                shapes[f"CNN_high_{number}/W_{part}"] = features, features
                shapes[f"CNN_high_{number}/b_{part}"] = (features,)
        if features != self.state_dim:
            shapes |= {"CNN_proj/W_proj": (features, self.state_dim), "CNN_proj/b_proj": (self.state_dim,)}
        for cell in (cell_name(direction, layer) for direction in (0, 1) for layer in range(self.layers)):
            shapes |= {f"{cell}/W_0": (2 * self.state_dim, gates), f"{cell}/B": (gates,)}
            if self.cell_dim != self.state_dim:
                shapes[f"{cell}/W_P_0"] = self.cell_dim, self.state_dim
        return shapes

    @contextlib.contextmanager
    def opened(self) -> Iterator[Any]:
        """The HDF5 file, once it is known to hold just what the options describe."""
        import h5py

        try:
            with h5py.File(self.weights, "r", locking=False) as file:
                names: list[str] = []
                file.visit(names.append)
                self._check({name: file[name].shape for name in names if isinstance(file[name], h5py.Dataset)})
                yield file
        except OSError, RuntimeError, KeyError, TypeError, ValueError:
            raise ModelError(f"{self.weights} is damaged, or is not an HDF5 file. Fetch it again.") from None

    def _check(self, found: dict[str, tuple[int, ...]]) -> None:
        expected = self.shapes()
        for name in (*expected, *(name for name in found if name.startswith(("CNN", "RNN")))):
            if found.get(name) != expected.get(name):
                raise ModelError(
                    f"{self.weights} does not match its options: for {name} it has {found.get(name, 'nothing')}, "
                    f"and they call for {expected.get(name, 'nothing')}. Take both files from the same model."
                )

    def read_weights(self) -> dict[str, np.ndarray]:
        with self.opened() as file:
            weights = {name: file[name][()].astype(np.float32) for name in self.shapes()}
        for name, values in weights.items():
            if not np.isfinite(values).all():
                raise ModelError(f"{self.weights} is damaged: {name} holds numbers that are not finite.")
        return weights


def _files(folder: Path, *endings: str) -> list[Path]:
    files = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(path for path in files if path.name.lower().endswith(endings))


def is_elmo_folder(folder: Path) -> bool:
    return folder.is_dir() and bool(_files(folder, "options.json", ".hdf5"))


def _only(paths: list[Path], folder: Path, what: str) -> Path:
    if len(paths) != 1:
        found = ", ".join(path.name for path in paths) or "none"
        raise ModelError(f"An ELMo folder needs one {what}, but {folder} has {found}.")
    return paths[0]


def _described(options: Any, weights: Path) -> ElmoFiles:
    characters, lstm = options["char_cnn"], options["lstm"]
    files = ElmoFiles(
        weights=str(weights.absolute()),
        written=weights.stat().st_mtime_ns,
        character_dim=int(characters["embedding"]["dim"]),
        word_length=int(characters["max_characters_per_token"]),
        filters=tuple((int(width), int(count)) for width, count in characters["filters"]),
        activation=characters["activation"],
        highways=int(characters.get("n_highway") or 0),
        layers=int(lstm.get("n_layers", 1)),
        cell_dim=int(lstm["dim"]),
        state_dim=int(lstm["projection_dim"]),
        cell_clip=float(lstm.get("cell_clip") or "inf"),
        state_clip=float(lstm.get("proj_clip") or "inf"),
        skips=lstm["use_skip_connections"],
    )
    shortest_word = max(3, *(width for width, _ in files.filters))
    are_possible = [
        files.activation in ("relu", "tanh"),
        files.skips in (True, False),
        shortest_word <= files.word_length <= _MOST_CHARACTERS_IN_A_WORD,
        0 < files.layers <= _MOST_LAYERS and 0 <= files.highways <= _MOST_LAYERS,
        files.cell_clip > 0 and files.state_clip > 0,
    ]
    if not all(are_possible):
        raise ValueError
    return files


def find_elmo(folder: Path) -> ElmoFiles:
    options = _only(_files(folder, "options.json"), folder, "options.json")
    archives = _files(folder, ".hdf5", ".h5")
    weights = _only([path for path in archives if "weights" in path.name.lower()] or archives, folder, "weights.hdf5")
    if not importlib.util.find_spec("h5py"):
        raise ModelError(f'{folder} holds ELMo, which needs an extra: pip install "spark-emb[elmo]".')
    try:
        files = _described(json.loads(options.read_bytes()), weights)
    except KeyError as error:
        raise ModelError(f"{options} lacks {error}, so it does not describe ELMo with character inputs.") from None
    except ValueError, TypeError, AttributeError, OverflowError, RecursionError:
        raise ModelError(f"{options} is damaged: it is not JSON, or has an impossible value. Fetch it again.") from None
    with files.opened():
        return files
