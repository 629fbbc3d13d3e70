"""The two scores of an image for a label: that of its best regions, and that of the whole."""

from __future__ import annotations

import numpy as np

from classrep.model.algebra import inverse_root, unit_rows

# The best regions are those within about this much of the highest score.
SOFTNESS = 0.5
# How much of the mean variance is added in every direction before whitening.
REGION_SHRINKAGE, OVERVIEW_SHRINKAGE = 0.7, 6.0


def whitening(rows: np.ndarray, weights: np.ndarray, shrinkage: float) -> tuple[np.ndarray, np.ndarray]:
    """Give the weighted mean of (n, d) rows, and a (d, d) matrix that evens out their variance about it."""
    shares = (weights / weights.sum()).astype(np.float32)
    mean = shares @ rows
    spread = (rows - mean) * np.sqrt(shares)[:, None]
    covariance = spread.T @ spread
    covariance[np.diag_indices(len(mean))] += shrinkage * np.trace(covariance) / len(mean) + 1e-6
    return mean, np.ascontiguousarray(inverse_root(covariance).T)


def whitened(regions: np.ndarray, mean: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Whiten (n, regions, d) features and give each region one length, such that a random direction scores about 1."""
    rows = unit_rows((regions.reshape(-1, len(mean)) - mean) @ matrix) * np.float32(len(mean) ** 0.5)
    return rows.reshape(regions.shape)


def best_regions(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give a soft maximum over the last axis, and each region's share in it."""
    highest = scores.max(axis=-1, keepdims=True)
    # Without the floor, far weaker regions would give denormal numbers, which are slow to multiply.
    weights = np.exp(np.maximum((scores - highest) / SOFTNESS, -30))
    total = weights.sum(axis=-1, keepdims=True)
    return (highest + SOFTNESS * np.log(total))[..., 0], weights / total


def region_scores(regions: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Score (n, regions, d) whitened regions along (k, d) directions, giving (k, n, regions)."""
    return (directions @ regions.reshape(-1, regions.shape[2]).T).reshape(len(directions), *regions.shape[:2])
