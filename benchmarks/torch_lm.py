"""The n-gram language model in PyTorch, as a peer and as an independent judge of perplexity."""

import time

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from spark_emb.embedding.matrices import matrix


def examples(embedding, texts, window):
    """Each known word, and the ids of those before it, latest first. One past the last id stands for none."""
    padding, rows = [len(embedding)] * window, []
    for tokens in embedding.tokenizer(texts):
        ids = embedding.ids(tokens)
        if len(ids := ids[ids >= 0]):
            rows.append(np.lib.stride_tricks.sliding_window_view(np.r_[padding, ids], window + 1)[:, ::-1])
    return torch.from_numpy(np.concatenate(rows))


class Network(nn.Module):
    def __init__(self, counts, dim, window, hidden):
        super().__init__()
        self.words = nn.Embedding(len(counts) + 1, dim, padding_idx=len(counts))
        self.layer, self.outputs = nn.Linear(window * dim, hidden), nn.Parameter(torch.zeros(len(counts), hidden))
        self.shares = torch.tensor(counts / counts.sum(), dtype=torch.float32)
        self.words.weight.data *= 0.1

    @classmethod
    def of(cls, embedding):
        settings = embedding.info["settings"]
        return cls(embedding.vocabulary.counts, embedding.dim, settings["window"], settings["hidden"])

    def take_weights(self, embedding):
        hidden, outputs = (torch.tensor(matrix(embedding.tables[name]["vector"])) for name in ("hidden", "output"))
        self.words.weight.data[:-1], self.outputs.data = torch.tensor(embedding.vectors), outputs
        self.layer.weight.data, self.layer.bias.data = hidden[:-1].T, hidden[-1]
        return self

    def loss(self, batch, samples=0):
        hidden, targets = torch.tanh(self.layer(self.words(batch[:, 1:]).flatten(1))), batch[:, 0]
        if not samples:
            return functional.cross_entropy(functional.linear(hidden, self.outputs, self.shares.log()), targets)
        drawn = torch.cat([targets, torch.multinomial(self.shares, samples, replacement=True)])
        words, places = drawn.unique(return_inverse=True)
        priors = (self.shares[words] / (1 - (1 - self.shares[words]) ** len(drawn))).log()
        return functional.cross_entropy(functional.linear(hidden, self.outputs[words], priors), places[: len(batch)])

    @torch.no_grad()
    def perplexity(self, held_out):
        return float(np.exp(sum(self.loss(batch).item() * len(batch) for batch in held_out.split(512)) / len(held_out)))

    def fit(self, training, epochs, rate, samples, batch_size):
        """By Adam, with a rate that falls to 0. Returns the seconds taken."""
        start, optimizer = time.perf_counter(), torch.optim.Adam(self.parameters(), rate, fused=True)
        batches = [rows for _ in range(epochs) for rows in torch.randperm(len(training)).split(batch_size)]
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
        for rows in batches:
            optimizer.zero_grad()
            self.loss(training[rows], samples).backward()
            optimizer.step()
            schedule.step()
        return time.perf_counter() - start
