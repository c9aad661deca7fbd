"""Generated weights in ELMo's published format, and the network written out one word at a time."""

import json

import h5py
import numpy as np

TINY = {
    "lstm": {"cell_clip": 0.6, "proj_clip": 0.4, "use_skip_connections": True,
             "n_layers": 2, "projection_dim": 8, "dim": 12},
    "char_cnn": {
        "embedding": {"dim": 4},
        "filters": [[1, 4], [2, 5], [4, 7]],
        "n_highway": 2,
        "max_characters_per_token": 14,
        "activation": "relu",
    },
}  # fmt: skip


def generate(folder, options, gain=3):
    random, characters, lstm = np.random.default_rng(0), options["char_cnn"], options["lstm"]
    letter, state, cell = characters["embedding"]["dim"], lstm["projection_dim"], lstm["dim"]
    features = sum(count for _, count in characters["filters"])
    shapes = {"char_embed": (261, letter), "CNN_proj/W_proj": (features, state), "CNN_proj/b_proj": (state,)}
    for i, (width, count) in enumerate(characters["filters"]):
        shapes |= {f"CNN/W_cnn_{i}": (1, width, letter, count), f"CNN/b_cnn_{i}": (count,)}
    for i in range(characters["n_highway"]):
        for part in ("carry", "transform"):
            shapes |= {f"CNN_high_{i}/W_{part}": (features, features), f"CNN_high_{i}/b_{part}": (features,)}
    for name in (f"RNN_{way}/RNN/MultiRNNCell/Cell{layer}/LSTMCell" for way in (0, 1) for layer in (0, 1)):
        shapes |= {f"{name}/W_0": (2 * state, 4 * cell), f"{name}/B": (4 * cell,), f"{name}/W_P_0": (cell, state)}
    weights = {
        name: random.uniform(-gain, gain, shape) / np.prod(shape[:-1] or 50) ** 0.5 for name, shape in shapes.items()
    }
    weights = {name: values.astype(np.float32) for name, values in weights.items()}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "options.json").write_text(json.dumps(options))
    with h5py.File(folder / "weights.hdf5", "w") as file:
        file.update(weights)
    return weights


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def spelt(words, length):
    """With the marks of the sentence's start and end as words of their own."""
    spellings = [[256], *(list(word.encode()[: length - 2]) for word in words), [257]]
    return np.array([[258, *codes, 259] + [260] * (length - 2 - len(codes)) for codes in spellings])


def _word_vector(codes, weights, options):
    letters, pooled = weights["char_embed"][codes].astype(np.float64), []
    for i, (width, _) in enumerate(options["filters"]):
        windows = [letters[start : start + width] for start in range(len(codes) - width + 1)]
        responses = [np.tensordot(window, weights[f"CNN/W_cnn_{i}"][0]) for window in windows]
        pooled.append(np.max(responses, axis=0) + weights[f"CNN/b_cnn_{i}"])
    x = np.maximum(np.concatenate(pooled), 0) if options["activation"] == "relu" else np.tanh(np.concatenate(pooled))
    for name in (f"CNN_high_{i}" for i in range(options["n_highway"])):
        gate = sigmoid(x @ weights[f"{name}/W_carry"] + weights[f"{name}/b_carry"])
        x = gate * np.maximum(x @ weights[f"{name}/W_transform"] + weights[f"{name}/b_transform"], 0) + (1 - gate) * x
    return x @ weights["CNN_proj/W_proj"] + weights["CNN_proj/b_proj"]


def _lstm(inputs, weights, name, options):
    cell, state = np.zeros(options["dim"]), np.zeros(options["projection_dim"])
    for x in inputs:
        i, j, f, o = np.split(np.concatenate([x, state]) @ weights[f"{name}/W_0"] + weights[f"{name}/B"], 4)
        cell = np.clip(sigmoid(f + 1) * cell + sigmoid(i) * np.tanh(j), -options["cell_clip"], options["cell_clip"])
        state = (sigmoid(o) * np.tanh(cell)) @ weights[f"{name}/W_P_0"]
        state = np.clip(state, -options["proj_clip"], options["proj_clip"])
        yield state


def layers(words, weights, options):
    """By layer, word and number."""
    codes = spelt(words, options["char_cnn"]["max_characters_per_token"])
    tokens, ways = np.array([_word_vector(word, weights, options["char_cnn"]) for word in codes]), []
    for way, step in ((0, 1), (1, -1)):
        stack = [tokens[::step]]
        for layer in (0, 1):
            name = f"RNN_{way}/RNN/MultiRNNCell/Cell{layer}/LSTMCell"
            outputs = np.array(list(_lstm(stack[-1], weights, name, options["lstm"])))
            stack.append(outputs + stack[-1] if layer and options["lstm"]["use_skip_connections"] else outputs)
        ways.append(np.array(stack)[:, ::step])
    return np.concatenate(ways, axis=2)[:, 1:-1]
