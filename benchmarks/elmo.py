"""ELMo beside a straightforward batched PyTorch version, on generated weights of the published small model's size."""

import numpy as np
import torch
from torch.nn import functional

import spark_emb
from benchmarks import harness, imdb
from benchmarks.harness import WORK, best_of, compare, comparisons
from spark_emb.embedding import contextual
from tests import elmo_reference

LSTM = {"cell_clip": 3, "proj_clip": 3, "use_skip_connections": True, "n_layers": 2, "projection_dim": 128, "dim": 1024}
FILTERS = [[1, 32], [2, 32], [3, 64], [4, 128], [5, 256], [6, 512], [7, 1024]]
CHARACTERS = {"embedding": {"dim": 16}, "filters": FILTERS, "n_highway": 1, "max_characters_per_token": 50}
BATCH = 64


def characters(codes, weights):
    letters, pooled = weights["char_embed"][codes].transpose(1, 2), []
    for i in range(len(FILTERS)):
        filters = weights[f"CNN/W_cnn_{i}"][0].permute(2, 1, 0)
        pooled.append(functional.conv1d(letters, filters, weights[f"CNN/b_cnn_{i}"]).amax(2).relu())
    x = torch.cat(pooled, 1)
    gate = torch.addmm(weights["CNN_high_0/b_carry"], x, weights["CNN_high_0/W_carry"]).sigmoid()
    transformed = torch.addmm(weights["CNN_high_0/b_transform"], x, weights["CNN_high_0/W_transform"]).relu()
    return torch.addmm(weights["CNN_proj/b_proj"], torch.lerp(x, transformed, gate), weights["CNN_proj/W_proj"])


def lstm(inputs, weights, name):
    cell, states = torch.zeros(inputs.shape[1], 1024), [torch.zeros_like(inputs[0])]
    for x in inputs:
        i, j, f, o = torch.addmm(weights[f"{name}/B"], torch.cat([x, states[-1]], 1), weights[f"{name}/W_0"]).chunk(
            4, 1
        )
        cell = ((f + 1).sigmoid() * cell + i.sigmoid() * j.tanh()).clamp(-3, 3)
        states.append(((o.sigmoid() * cell.tanh()) @ weights[f"{name}/W_P_0"]).clamp(-3, 3))
    return torch.stack(states[1:])


def documents(texts, weights):
    """Of one batch."""
    codes = [torch.from_numpy(elmo_reference.spelt(words, 50)) for words in texts]
    tokens, halves = characters(torch.cat(codes), weights).split(list(map(len, codes))), []
    for way in (0, 1):
        x = torch.nn.utils.rnn.pad_sequence([each.flip(0) if way else each for each in tokens])
        first = lstm(x, weights, f"RNN_{way}/RNN/MultiRNNCell/Cell0/LSTMCell")
        second = lstm(first, weights, f"RNN_{way}/RNN/MultiRNNCell/Cell1/LSTMCell") + first
        mean = (x + first + second) / 3
        halves.append(torch.stack([mean[1 : len(words) + 1, i].mean(0) for i, words in enumerate(texts)]))
    return torch.cat(halves, 1).numpy()


def main():
    options = {"lstm": LSTM, "char_cnn": CHARACTERS | {"activation": "relu"}}
    weights = {
        name: torch.from_numpy(rows) for name, rows in elmo_reference.generate(WORK / "elmo", options, 1).items()
    }
    tweets = harness.labelled("tweets/emoji.tsv.bz2", 1, 2)[1][:3000]
    comparisons()
    for task, lines in (("3,000 tweets", tweets), ("128 reviews", imdb.reviews("test")[0][:128])):
        texts, results = sorted((line.split() for line in lines), key=len), {}  # which spares the peer most padding

        def theirs(texts=texts, results=results):
            with torch.inference_mode():
                results["theirs"] = np.vstack(
                    [documents(texts[i : i + BATCH], weights) for i in range(0, len(texts), BATCH)]
                )

        def ours(texts=texts, results=results):
            contextual._network.cache_clear()  # so that no word is known from before
            results["ours"] = spark_emb.load_elmo(WORK / "elmo").embed(texts)

        compare(f"ELMo, {task}", "PyTorch", best_of(2, theirs), best_of(2, ours))
        np.testing.assert_allclose(results["ours"], results["theirs"], atol=1e-4)


if __name__ == "__main__":
    main()
