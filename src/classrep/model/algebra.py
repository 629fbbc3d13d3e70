"""Small array functions that the model's modules share."""

from __future__ import annotations

import numpy as np

TINY = 1e-12
# Below this size, NumPy's general inverse is quicker than halving a triangle again.
SMALL_TRIANGLE = 64


def lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(np.einsum("ij,ij->i", vectors, vectors), TINY**2))


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / lengths(vectors)[:, None]


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def leads(scores: np.ndarray) -> np.ndarray:
    """Give each score less the best of the others in its row; 0 if there are no others."""
    if scores.shape[1] == 1:
        return np.zeros_like(scores)
    best_two = np.partition(scores, -2, axis=1)
    second, best = best_two[:, -2:-1], best_two[:, -1:]
    return scores - np.where(scores < best, best, second)


def top_classes(scores: np.ndarray, count: int) -> np.ndarray:
    """Give the columns of each row's `count` highest scores, best first."""
    if 8 * count >= scores.shape[1]:
        return np.argsort(-scores, axis=1, kind="stable")[:, :count]
    best = np.sort(np.argpartition(-scores, count - 1, axis=1)[:, :count], axis=1)
    order = np.argsort(-np.take_along_axis(scores, best, axis=1), axis=1, kind="stable")
    return np.take_along_axis(best, order, axis=1)


def runs(keys: np.ndarray) -> list[slice]:
    """Give the stretches of equal neighbours."""
    edges = [0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist(), len(keys)]
    return list(map(slice, edges, edges[1:])) if len(keys) else []


def weighted_sums(rows: np.ndarray, weights: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For ascending keys, give the distinct ones, the weighted sum of each one's rows, and its total weight."""
    stretches = runs(keys)
    sums = np.empty((len(stretches), rows.shape[1]), np.float32)
    for place, own in enumerate(stretches):
        sums[place] = weights[own] @ rows[own]
    starts = np.array([own.start for own in stretches], np.intp)
    return keys[starts], sums, np.add.reduceat(weights, starts) if stretches else weights


def inverse_root(matrix: np.ndarray) -> np.ndarray:
    """Give a lower triangle R whose R.T @ R is the inverse of a positive definite matrix.

    It is the inverse of Cholesky's factor, built from matrix products in the matrix's own precision. NumPy's
    routines would work in float64, and take several times as long.
    """
    if len(matrix) <= SMALL_TRIANGLE:
        return np.linalg.inv(np.linalg.cholesky(matrix))
    half, root = len(matrix) // 2, np.zeros_like(matrix)
    root[:half, :half] = first = inverse_root(matrix[:half, :half])
    across = matrix[half:, :half] @ first.T
    root[half:, half:] = second = inverse_root(matrix[half:, half:] - across @ across.T)
    root[half:, :half] = -second @ (across @ first)
    return root


def to_half_precision(values: np.ndarray) -> np.ndarray:
    """Round fp32 values to those that fp16 holds, so that an export can store them exactly in half the space."""
    return values.astype(np.float16).astype(np.float32)
