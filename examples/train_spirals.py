"""Train a small ReLU classifier on three spirals in [-1, 1]², and write it and its data beside this script."""

from itertools import pairwise
from pathlib import Path

import numpy as np

import exactnn

ARMS, POINTS = 3, 200
WIDTHS = (2, 12, 12, ARMS)
STEPS, RATE, DECAY = 3000, 0.02, 1e-4


def spirals(random):
    """Points, and the arm that each lies on."""
    labels = np.repeat(np.arange(ARMS), POINTS)
    radii = random.uniform(0.05, 1, len(labels))
    angles = 2 * np.pi * labels / ARMS + 4.5 * radii + random.normal(0, 0.15, len(labels))
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)]), labels


def gradients(layers, points, labels):
    """Of the mean cross-entropy with weight decay. A layer is one matrix, whose last column is the bias."""
    seen, values = [], points
    for layer in layers:
        seen.append(np.column_stack([values, np.ones(len(values))]))
        logits = seen[-1] @ layer.T
        values = np.maximum(logits, 0)
    shares = np.exp(logits - logits.max(axis=1, keepdims=True))
    slopes = (shares / shares.sum(axis=1, keepdims=True) - np.eye(ARMS)[labels]) / len(labels)
    found = []
    for layer, inputs in zip(layers[::-1], seen[::-1]):
        found.insert(0, slopes.T @ inputs + DECAY * layer)
        slopes = (slopes @ layer * (inputs > 0))[:, :-1]
    return found


def train(points, labels, random):
    """By Adam, on all points at once."""
    layers = [random.normal(0, (2 / m) ** 0.5, (n, m + 1)) for m, n in pairwise(WIDTHS)]
    means, squares = [0] * len(layers), [0] * len(layers)
    for step in range(1, STEPS + 1):
        for k, gradient in enumerate(gradients(layers, points, labels)):
            means[k] = 0.9 * means[k] + 0.1 * gradient
            squares[k] = 0.999 * squares[k] + 0.001 * gradient**2
            spread = np.sqrt(squares[k] / (1 - 0.999**step)) + 1e-8
            layers[k] -= RATE * min(1, 3 * (1 - step / STEPS)) * means[k] / (1 - 0.9**step) / spread
    return exactnn.dense([(layer[:, :-1].astype("f4"), layer[:, -1].astype("f4")) for layer in layers])


if __name__ == "__main__":
    random = np.random.default_rng(0)
    points, labels = spirals(random)
    network = train(points, labels, random)
    right = sum(np.argmax(network(point)) == label for point, label in zip(points, labels))
    print(f"{right} of {len(labels)} training points are classified correctly.")
    exactnn.save(network, Path(__file__).with_name("spirals.onnx"))
    table, path = np.column_stack([points, labels]), Path(__file__).with_name("spirals.csv")
    np.savetxt(path, table, "%.3f,%.3f,%d", header="x0,x1,arm", comments="")
