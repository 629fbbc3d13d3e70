"""Describe and compare sets of values."""

from __future__ import annotations

import numpy as np


def bin_counts(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Count a value on an edge in the bin above it, although 0.7 as a float is a hair under 14 times 0.05."""
    inside = np.clip(values.astype(np.float64).round(6), edges[0].round(6), edges[-1].round(6))
    return np.histogram(inside, edges.round(6))[0]


def histogram(values: np.ndarray) -> dict[str, list[float]]:
    edges = np.linspace(-1, 1, 41)
    return {"edges": edges.round(2).tolist(), "counts": bin_counts(values, edges).tolist()}


def ks_distance(one: np.ndarray, other: np.ndarray) -> float:
    """Give the two-sample Kolmogorov-Smirnov distance (CRL Eq. 6)."""
    from scipy import stats

    with np.errstate(divide="ignore", invalid="ignore"):
        return float(stats.ks_2samp(one, other, method="asymp").statistic)
