"""What a user would otherwise write: timm's DINOv2-S with logistic regression, plain and tuned.

As a script, it is the peer's one-image program: `python peers.py WEIGHTS.npz IMAGE`.
"""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
from PIL import Image

NETWORK, SIZE, BATCH = "vit_small_patch14_dinov2.lvd142m", 224, 8
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def pixels(path: str) -> np.ndarray:
    image = Image.open(path).convert("RGB").resize((SIZE, SIZE), Image.Resampling.BICUBIC)
    return ((np.asarray(image, np.float32) / 255 - MEAN) / STD).transpose(2, 0, 1)


def network() -> Any:
    import timm

    return timm.create_model(NETWORK, pretrained=True, num_classes=0, img_size=SIZE).eval()


def unit(features: np.ndarray) -> np.ndarray:
    return features / np.linalg.norm(features, axis=1, keepdims=True)


def logistic_regression(features: np.ndarray, labels: Sequence[str], **options: Any) -> Any:
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(C=90, max_iter=1000, **options).fit(features, labels)


class Peer:
    """fp32 in eager PyTorch, in batches, with decoding spread over the cores."""

    def __init__(self, threads: int) -> None:
        import torch

        torch.set_num_threads(threads)
        self.network, self.threads = network(), threads

    def features(self, paths: Sequence[str]) -> np.ndarray:
        import torch

        with torch.inference_mode(), ThreadPoolExecutor(self.threads) as pool:
            batches = (list(pool.map(pixels, paths[at : at + BATCH])) for at in range(0, len(paths), BATCH))
            return unit(np.concatenate([self.network(torch.from_numpy(np.stack(b))).numpy() for b in batches]))


class TunedPeer:
    """The same network in ONNX Runtime with dynamic int8, one single-threaded inference a core.

    Without `int8`, it gives the plain peer's features in a fraction of its time.
    """

    def __init__(self, threads: int, *, int8: bool = True) -> None:
        import onnxruntime
        import torch
        from onnxruntime.quantization import QuantType, quantize_dynamic

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        with tempfile.TemporaryDirectory() as folder:
            exact, quantised = Path(folder, "fp32.onnx"), Path(folder, "int8.onnx")
            example = (torch.zeros(1, 3, SIZE, SIZE),)
            torch.onnx.export(network(), example, exact, input_names=["x"], opset_version=20, dynamo=False)
            quantize_dynamic(
                exact, quantised, ["MatMul"], per_channel=True, reduce_range=True, weight_type=QuantType.QInt8
            )
            self.session = onnxruntime.InferenceSession((quantised if int8 else exact).read_bytes(), options)
        self.threads = threads

    def features(self, paths: Sequence[str]) -> np.ndarray:
        with ThreadPoolExecutor(self.threads) as pool:
            rows = pool.map(lambda path: self.session.run(None, {"x": pixels(path)[None]})[0][0], paths)
            return unit(np.stack(list(rows)))


if __name__ == "__main__":
    head = np.load(sys.argv[1])
    print((Peer(int(head["threads"])).features(sys.argv[2:]) @ head["weights"].T + head["bias"]).argmax())
