"""The losses and their gradients in plain NumPy, one example at a time."""

import itertools
from collections import Counter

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


def softmax(hidden, outputs, word, priors=0):
    probabilities = np.exp(outputs @ hidden + priors)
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


def gradients(inputs, outputs, parts, windows, model, loss, window):
    """The mean loss and the summed gradients. `parts[word]` lists the input rows whose mean is its vector."""
    losses, d_inputs, d_outputs = [], np.zeros_like(inputs), np.zeros_like(outputs)
    for words, predicted in examples(windows, model, loss):
        hidden = np.mean([inputs[parts[word]].mean(axis=0) for word in words], axis=0)
        value, d_hidden, d_rows = (softmax if loss == "softmax" else logistic)(hidden, outputs, predicted)
        losses.append(value)
        d_outputs += d_rows
        divisor = window + 1 if (model, loss) == ("cbow", "hs") else len(words)
        for word in words:  # divided among context words, but not among n-grams
            np.add.at(d_inputs, parts[word], d_hidden / divisor)
    return np.mean(losses), d_inputs, d_outputs


def cooccurrences(documents, window):
    """{(word, context): count}, in both directions."""
    counts = Counter()
    for words in documents:
        for (i, left), (j, right) in itertools.permutations(enumerate(words), 2):
            if abs(i - j) <= window:
                counts[left, right] += 1 / abs(i - j)
    return counts


def glove_step(word, context, count, x_max, rate):
    """On rows of a vector, a bias and a sum of squared steps, in place. Returns the loss."""
    weight, before = min(1, (count / x_max) ** 0.75), (word[:-2].copy(), context[:-2].copy())
    miss = before[0] @ before[1] + word[-2] + context[-2] - np.log(count)
    for row, partner in ((word, before[1]), (context, before[0])):
        row[:-1] -= rate * weight * miss * np.append(partner, 1) / np.sqrt(1 + row[-1])
        row[-1] += np.mean((0.05 * weight * miss * partner) ** 2)
    return weight * miss**2 / 2


def paragraph_pass(inputs, outputs, windows, opening, own_rate):
    """A document's vector after one pass, four words at a time; the mean loss; and the tables' gradients."""
    vector = opening * np.mean([outputs[focus] for focus, _, _ in windows], axis=0)
    losses, d_inputs, d_outputs = [], np.zeros_like(inputs), np.zeros_like(outputs)
    for first in range(0, len(windows), 4):
        start = vector.copy()
        for _, context, targets in windows[first : first + 4]:
            loss, d_hidden, d_rows = logistic(np.mean([start, *inputs[context]], axis=0), outputs, targets)
            losses.append(loss)
            vector -= own_rate * d_hidden / (len(context) + 1)
            np.add.at(d_inputs, context, d_hidden / (len(context) + 1))
            d_outputs += d_rows
    return vector, np.mean(losses), d_inputs, d_outputs


def language_model(inputs, layer, outputs, priors, documents, window):
    """The mean loss, and the summed gradients of the three tables."""
    losses, dim = [], inputs.shape[1]
    d_inputs, d_layer, d_outputs = (np.zeros_like(table) for table in (inputs, layer, outputs))
    for words in documents:
        for position, word in enumerate(words):
            context = list(words[:position][::-1][:window])
            x = np.concatenate([*inputs[context], np.zeros((window - len(context)) * dim), [1]])
            hidden = np.tanh(x @ layer)
            loss, d_hidden, d_rows = softmax(hidden, outputs, word, priors)
            d_hidden *= 1 - hidden**2
            losses.append(loss)
            d_outputs += d_rows
            d_layer += np.outer(x, d_hidden)
            np.add.at(d_inputs, context, (layer @ d_hidden)[:-1].reshape(window, dim)[: len(context)])
    return np.mean(losses), d_inputs, d_layer, d_outputs
