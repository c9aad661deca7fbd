"""SGD for the n-gram language model: p(word) = softmax(U tanh(W [x1, ..., xN, 1]) + log unigram probability).

x1 is the vector of the word just before, and zeros stand in before a document's start. A batch's softmax may
cover only its targets and a sample of other words. Each logit then loses the log of its word's chance
of being there, which leaves the full softmax as the optimum.
"""

from typing import NamedTuple

import numba
import numpy as np

from spark_emb.jit import inlined, kernel
from spark_emb.kernels.layout import aligned_zeros
from spark_emb.kernels.sampling import draw, random_bits
from spark_emb.kernels.simd import VECTOR_BYTES, load, splat, store
from spark_emb.kernels.softmax import BATCH, Softmax, learn, predict, reward, softmax_memory, transpose, whole_panels
from spark_emb.kernels.vector_math import PANEL, add_product, exp

Copied = tuple[np.ndarray, np.ndarray]  # all rows, and this thread's copy of the first ones


class Network(NamedTuple):
    context: int
    dim: int
    samples: int  # for a batch; 0 is the full softmax
    noise: np.ndarray  # their alias table
    priors: np.ndarray
    input_gain: float  # rates, as multiples of the output layer's
    hidden_gain: float


class Batch(NamedTuple):
    documents: np.ndarray  # that each example comes from
    contexts: np.ndarray  # words, or -1
    targets: np.ndarray
    inputs: np.ndarray
    input_errors: np.ndarray  # a column for each example
    activations: np.ndarray
    errors: np.ndarray
    candidates: np.ndarray  # the words of a sampled softmax, with their rows and priors
    rows: np.ndarray
    priors: np.ndarray
    places: np.ndarray  # of each word among the candidates, or -1
    softmax: Softmax


def batch_memory(network: Network, layer_shape: tuple[int, int]) -> Batch:
    (input_size, width), words = layer_shape, len(network.priors)
    candidates, inputs = whole_panels(BATCH + network.samples), aligned_zeros(BATCH, input_size)
    inputs[:, network.context * network.dim] = 1
    return Batch(
        documents=np.zeros(BATCH, np.int64),
        contexts=np.zeros((BATCH, network.context), np.int64),
        targets=np.zeros(BATCH, np.int64),
        inputs=inputs,
        input_errors=aligned_zeros(input_size, BATCH),
        activations=aligned_zeros(BATCH, width),
        errors=aligned_zeros(BATCH, width),
        candidates=np.zeros(candidates, np.int64),
        rows=aligned_zeros(candidates, width),
        priors=np.zeros(candidates, np.float32),
        places=np.full(words, -1, np.int32),
        softmax=softmax_memory(candidates if network.samples else whole_panels(words), width),
    )


@inlined
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@numba.njit(inline="always")  # a kernel's own function cannot return a view
def _row(table: Copied, word: int) -> np.ndarray:
    return (table[1] if word < len(table[1]) else table[0])[word]


@inlined
def _forward(batch: Batch, network: Network, count: int, inputs: Copied, layer: np.ndarray) -> None:
    for i in range(count):
        for k, word in enumerate(batch.contexts[i]):
            slot = batch.inputs[i, k * network.dim : (k + 1) * network.dim]
            if word < 0:
                slot[:] = 0
            else:
                _copy(_row(inputs, word), slot)
    batch.activations[:] = 0
    add_product(batch.activations, batch.inputs, layer)
    activations, errors = np.intp(batch.activations.ctypes.data), np.intp(batch.errors.ctypes.data)
    for offset in range(0, 4 * batch.activations.size, VECTOR_BYTES):
        up, down = exp(load(activations, offset)), exp(splat(0.0) - load(activations, offset))
        store((activations, errors), offset, (up - down) / (up + down))


@inlined
def _backward(batch: Batch, network: Network, count: int, inputs: Copied, layer: np.ndarray, rate: float) -> None:
    """`batch.errors` comes as the activations plus their errors."""
    activations, errors = np.intp(batch.activations.ctypes.data), np.intp(batch.errors.ctypes.data)
    for offset in range(0, 4 * batch.activations.size, VECTOR_BYTES):
        h = load(activations, offset)
        store(errors, offset, (load(errors, offset) - h) * (splat(1.0) - h * h) * splat(rate * network.hidden_gain))
    transpose(batch.errors, batch.softmax.transposed)
    batch.input_errors[:] = 0
    add_product(batch.input_errors, layer, batch.softmax.transposed)
    add_product(layer, batch.inputs.T, batch.errors)
    gain = np.float32(network.input_gain / network.hidden_gain)
    for i in range(count):
        for k, word in enumerate(batch.contexts[i]):
            if word >= 0:
                row, own = _row(inputs, word), batch.input_errors[k * network.dim :]
                for j in range(network.dim):
                    row[j] += gain * own[j, i]


@inlined
def _sample(batch: Batch, network: Network, count: int, outputs: Copied, seed: int) -> int:
    """Gather the candidates, each once, and turn the targets into places among them. Returns how many there are."""
    size = 0
    for i in range(count + network.samples):
        word = batch.targets[i] if i < count else draw(network.noise, random_bits(seed + i))
        if batch.places[word] < 0:
            batch.places[word], batch.candidates[size], batch.priors[size] = size, word, network.priors[word]
            size += 1
        if i < count:
            batch.targets[i] = batch.places[word]
    for place, word in enumerate(batch.candidates[:size]):
        batch.places[word] = -1
        _copy(_row(outputs, word), batch.rows[place])
    return size


@kernel
def _step(
    batch: Batch,
    network: Network,
    count: int,
    inputs: Copied,
    layer: np.ndarray,
    outputs: Copied,
    rate: float,
    seed: int,
) -> float:
    _forward(batch, network, count, inputs, layer)
    size, rows, priors = 0, outputs[1], network.priors
    if network.samples:
        size = _sample(batch, network, count, outputs, seed)
        rows, priors = batch.rows[: size + -size % PANEL], batch.priors[:size]
    predict(batch.softmax, batch.activations, rows, priors)
    loss = 0.0
    for i in range(count):
        loss += reward(batch.softmax, i, batch.targets[i : i + 1])
    if rate:
        learn(batch.softmax, batch.errors, rows, rate)
        for place, word in enumerate(batch.candidates[:size]):
            _copy(rows[place], _row(outputs, word))
        _backward(batch, network, count, inputs, layer, rate)
    return loss


@kernel
def train_language(
    batch: Batch,
    network: Network,
    ids: np.ndarray,
    offsets: np.ndarray,
    inputs: Copied,
    layer: np.ndarray,
    outputs: Copied,
    first_rate: float,
    last_rate: float,
    seed: int,
) -> float:
    """Predict every token. Returns the summed loss.

    A batch takes a token from each of BATCH stretches of text. Neighbours would be biased samples for each other.
    """
    loss, steps = 0.0, -((offsets[0] - offsets[-1]) // BATCH)
    for lane in range(BATCH):
        batch.documents[lane] = np.searchsorted(offsets, offsets[0] + lane * steps, "right") - 1
    for step in range(steps):
        count = 0
        for position in range(offsets[0] + step, offsets[-1], steps):
            while position >= offsets[batch.documents[count] + 1]:
                batch.documents[count] += 1
            start = offsets[batch.documents[count]]
            for k in range(network.context):
                batch.contexts[count, k] = ids[position - 1 - k] if position - k > start else -1
            batch.targets[count] = ids[position]
            count += 1
        rate, draws = first_rate + (last_rate - first_rate) * step / steps, seed + step * (BATCH + network.samples)
        loss += _step(batch, network, count, inputs, layer, outputs, rate, draws)
    return loss
