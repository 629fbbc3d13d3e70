"""Rewrite the document and arrays of a version 1 model as version 2's, with the same answers."""

from __future__ import annotations

from typing import Any

import numpy as np

from classrep.model.container import Pieces

# How version 1 read images.
_READING = {"version": 1, "draft_margin": 2, "reducing_gap": 4.0}


def from_version_1(old: dict[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    """Give the new document, and add the arrays that it needs. It is plain data, so that no class's change can
    alter what an old file means.
    """
    backbones = [
        entry | {"version": 1, "taps": [tap | {"weight": (tap["length"] or 1.0) ** 2} for tap in entry["taps"]]}
        for entry in old["feature_space"]["networks"]
    ]
    space = {"looks": [backbones], "reading": _READING, "width": old["feature_space"]["width"]}
    document = old | {"feature_space": space, "own_labels": {}}
    if not old["classes"]:
        return document
    if "bank.sample_ids" in arrays:
        arrays["bank.sample_corrected"] = np.zeros(len(arrays["bank.sample_ids"]), np.uint8)
    heads, score_weights, likeness_weights = [_means(old, arrays)], [1], [1]
    if old["kind"] == "network":
        heads, score_weights, likeness_weights = [*heads, _trained(old["network"])], [0, 1], [1, 0]
    stage = {
        "type": "stage",
        "look": 0,
        "heads": heads,
        "score_weights": _new(arrays, "score_weights", score_weights),
        "likeness_weights": _new(arrays, "likeness_weights", likeness_weights),
        "calibration": _calibration(old, arrays) if "calibration" in old else None,
        "stop": None,
    }
    outlook = {"type": "outlook"} | _kept("calibration", "tried", "right") if "calibration" in old else None
    return document | {"stages": [stage], "outlook": outlook}


def _means(old: dict[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "means",
        "start": 0,
        "factors": [{"array": f"whitening.{index}"} for index in range(len(old["blocks"]))],
        "likeness_offsets": _new(arrays, "likeness_offsets", np.zeros(len(arrays["matcher.owner"]))),
    } | _kept("matcher", "means", "owner", "centre", "score_gains", "likeness_gains")


def _trained(old: dict[str, Any]) -> dict[str, Any]:
    layers = [
        {"type": "dense", "relu": relu} | _kept(f"dense{index}", "inputs", "weight", "bias")
        for index, relu in enumerate(old["relu"])
    ]
    parts = [
        {"type": "part", "backbone": part["network"]} | {key: part[key] for key in part.keys() - {"network"}}
        for part in old["parts"]
    ]
    return {"type": "trained", "layers": layers, "parts": parts} | _kept("network", "typical")


def _calibration(old: dict[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    """Version 1 held every class to one standard: the plain cosine."""
    familiarity = {
        "type": "familiarity",
        "is_distance": False,
        "lead_weight": 0.0,
        "levels": _new(arrays, "levels", np.zeros(len(old["classes"]))),
        "spreads": _new(arrays, "spreads", np.ones(len(old["classes"]))),
    } | _kept("calibration", "cuts", "shares")
    return {"type": "calibration", "softmax": {"type": "softmax"} | old["calibration"], "familiarity": familiarity}


def _kept(section: str, *names: str) -> dict[str, Any]:
    return {name: {"array": f"{section}.{name}"} for name in names}


def _new(arrays: dict[str, Pieces], name: str, values: Any) -> dict[str, str]:
    arrays[name] = np.array(values, np.float32)
    return {"array": name}
