"""The word2vec losses and their gradients in plain NumPy, one example at a time."""

import numpy as np


def logistic(hidden, outputs, targets):
    """`targets` lists (row, sign). Returns the loss, and its gradients for the hidden vector and the outputs."""
    loss, d_hidden, d_outputs = 0.0, np.zeros_like(hidden), np.zeros_like(outputs)
    for row, sign in targets:
        margin = sign * hidden @ outputs[row]
        loss += np.log1p(np.exp(-margin))
        d_hidden -= sign * outputs[row] / (1 + np.exp(margin))
        d_outputs[row] -= sign * hidden / (1 + np.exp(margin))
    return loss, d_hidden, d_outputs


def softmax(hidden, outputs, word):
    probabilities = np.exp(outputs @ hidden)
    probabilities /= probabilities.sum()
    error = probabilities - np.eye(len(outputs))[word]
    return -np.log(probabilities[word]), error @ outputs, np.outer(error, hidden)


def examples(windows, model, loss):
    """(input words, what they predict) for each (focus, context, targets)."""
    for focus, context, targets in windows:
        if model == "cbow":
            yield context, focus if loss == "softmax" else targets
        else:
            yield from (([focus], word) if loss == "softmax" else ([word], targets) for word in context)


def gradients(inputs, outputs, parts, windows, model, loss):
    """The mean loss and the summed gradients. `parts[word]` lists the input rows whose mean is its vector."""
    losses, d_inputs, d_outputs = [], np.zeros_like(inputs), np.zeros_like(outputs)
    for words, predicted in examples(windows, model, loss):
        hidden = np.mean([inputs[parts[word]].mean(axis=0) for word in words], axis=0)
        value, d_hidden, d_rows = (softmax if loss == "softmax" else logistic)(hidden, outputs, predicted)
        losses.append(value)
        d_outputs += d_rows
        for word in words:  # divided among context words, but not among n-grams
            np.add.at(d_inputs, parts[word], d_hidden / len(words))
    return np.mean(losses), d_inputs, d_outputs
