"""The one place that imports ONNX Runtime, so that its telemetry is always off first."""

from __future__ import annotations

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
from onnxruntime import InferenceSession

onnxruntime.disable_telemetry_events()


def open_session(graph: bytes, *, threads: int) -> InferenceSession:
    """Load a graph. An explicit thread count also stops the runtime from pinning threads to cores."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.log_severity_level = 3
    # Otherwise one network's idle threads would spin while the next network runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = InferenceSession(graph, options, providers=["CPUExecutionProvider"], enable_fallback=False)
    # The session would keep the serialised graph, only to reload it with another provider.
    session._model_bytes = None
    return session
