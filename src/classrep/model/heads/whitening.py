"""Whitening by the within-class covariance, shrunk towards a scaled identity."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from classrep.model.algebra import inverse_root, to_half_precision

if TYPE_CHECKING:
    from classrep.features.builder import Builder

# The ridge, as a share of the scatter's mean eigenvalue.
SHRINKAGE = 0.4


def fit_whitening(residuals: np.ndarray) -> tuple[np.ndarray, float]:
    """Give the factor that `whiten` takes, and the ridge, from (n, d) deviations from class means.

    The metric is ridge * inverse(scatter + ridge * I), which leaves alone the directions in which no class varies.
    The factor is a (d, d) matrix or, when there are few residuals, the low-rank (n, d) form, which is what lets
    wide features fit in memory.
    """
    count, width = residuals.shape
    ridge = SHRINKAGE * float(np.einsum("ij,ij->i", residuals, residuals).sum(dtype=np.float64)) / width
    if ridge < 1e-12:
        return np.zeros((0, width), np.float32), 0.0
    if 3 * count >= width:
        scatter = residuals.T @ residuals / np.float32(ridge) + np.eye(width, dtype=np.float32)
        return to_half_precision(np.ascontiguousarray(inverse_root(scatter).T)), ridge
    variances, mixes = np.linalg.eigh(residuals @ residuals.T / np.float32(ridge))
    root = np.sqrt(1 + variances.clip(min=0))
    # This is sqrt((1 - 1 / root) / variance), in a form that holds at zero variance.
    lengths = 1 / np.sqrt(root * (1 + root) * np.float32(ridge))
    return (mixes * lengths).T @ residuals, ridge


def whiten(features: np.ndarray, factor: np.ndarray) -> np.ndarray:
    if factor.shape[0] == factor.shape[1]:
        return features @ factor
    return features - (features @ factor.T) @ factor if len(factor) else features


def add_whitened(op: Builder, features: str, factor: np.ndarray) -> str:
    if factor.shape[0] == factor.shape[1]:
        return op("MatMul", features, op.compact(factor))
    if not len(factor):
        return features
    return op("Sub", features, op("MatMul", op("Gemm", features, factor, transB=1), factor))


def unlearning(removed: np.ndarray, ridge: float) -> np.ndarray:
    """Refit a whitening without some of its residuals, exactly, by the Woodbury identity.

    `removed` holds those residuals, already whitened. Appending `z @ result.T` to whitened vectors `z`
    gives them the inner products of the refitted whitening, at a fraction of the cost of a new one.
    """
    if not ridge or not len(removed):
        return removed[:0]
    if len(removed) > 2 * removed.shape[1]:
        removed = np.asarray(np.linalg.qr(removed, mode="r"))
    gram = (removed @ removed.T).astype(np.float64)
    # No eigenvalue can exceed the ridge, but rounding can push one over.
    for surplus in 10.0 ** np.arange(-5, 3):
        with suppress(np.linalg.LinAlgError):
            return inverse_root(ridge * (1 + surplus) * np.eye(len(removed)) - gram).astype(np.float32) @ removed
    return removed[:0]
