"""Whitening by the within-class covariance, shrunk halfway to a scaled identity."""

from __future__ import annotations

import numpy as np


def fit_whitening(residuals: np.ndarray) -> tuple[np.ndarray, float]:
    """Give the factor that `whiten` takes, and the ridge, from (n, d) deviations from class means.

    The metric is ridge * inverse(scatter + ridge * I), where the ridge is the scatter's mean eigenvalue.
    It leaves alone the directions in which no class varies. The factor is a (d, d) matrix or, when there
    are few residuals, the low-rank (n, d) form, which is what lets wide features fit in memory.
    """
    from scipy import linalg

    count, width = residuals.shape
    ridge = float(np.einsum("ij,ij->i", residuals, residuals).sum(dtype=np.float64)) / width
    if ridge < 1e-12:
        return np.zeros((0, width), np.float32), 0.0
    if 2 * count >= width:
        scatter = residuals.T @ residuals / np.float32(ridge) + np.eye(width, dtype=np.float32)
        return np.ascontiguousarray(linalg.lapack.strtri(linalg.cholesky(scatter))[0]), ridge
    variances, mixes = np.linalg.eigh(residuals @ residuals.T / np.float32(ridge))
    root = np.sqrt(1 + variances.clip(min=0))
    # This is sqrt((1 - 1 / root) / variance), in a form that holds at zero variance.
    lengths = 1 / np.sqrt(root * (1 + root) * np.float32(ridge))
    return (mixes * lengths).T @ residuals, ridge


def whiten(features: np.ndarray, factor: np.ndarray) -> np.ndarray:
    if factor.shape[0] == factor.shape[1]:
        return features @ factor
    return features - (features @ factor.T) @ factor if len(factor) else features


def unlearning(removed: np.ndarray, ridge: float) -> np.ndarray:
    """Refit a whitening without some of its residuals, exactly, by the Woodbury identity.

    `removed` holds those residuals, already whitened. Appending `z @ result.T` to whitened vectors `z`
    gives them the inner products of the refitted whitening, at a fraction of the cost of a new one.
    """
    from scipy import linalg

    if not ridge or not len(removed):
        return removed[:0]
    if len(removed) > removed.shape[1]:
        removed = np.asarray(np.linalg.qr(removed, mode="r"))
    gram = (removed @ removed.T).astype(np.float64)
    # No eigenvalue can exceed the ridge, but fp32 rounding in very wide features can push one over.
    for surplus in 10.0 ** np.arange(-5, 3):
        root, failed = linalg.lapack.dpotrf(ridge * (1 + surplus) * np.eye(len(removed)) - gram, lower=1)
        if not failed:
            break
    inverse: np.ndarray = linalg.lapack.dtrtri(root, lower=1)[0]
    return inverse.astype(np.float32) @ removed
