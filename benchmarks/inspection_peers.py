"""What a quality engineer would otherwise run: AnomalyDINO (Damm et al.), and anomalib's PatchCore."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from peers import MEAN, NETWORK, STD
from PIL import Image


def batch_of(path: str, size: int, quarters: int = 0) -> torch.Tensor:
    image = Image.open(path).convert("RGB").resize((size, size), Image.Resampling.BICUBIC)
    values = (np.rot90(np.asarray(image, np.float32), quarters) / 255 - MEAN) / STD
    return torch.from_numpy(np.ascontiguousarray(values.transpose(2, 0, 1)))[None]


class AnomalyDino:
    """DINOv2-S's last patches at 448 px in fp32; the mean of the worst 1% of distances to the nearest good one."""

    def __init__(self) -> None:
        import timm

        self.network = timm.create_model(NETWORK, pretrained=True, num_classes=0, img_size=448).eval()
        self._reference = cache(self.patches)

    @torch.inference_mode()
    def patches(self, path: str, quarters: int = 0) -> torch.Tensor:
        return torch.nn.functional.normalize(self.network.forward_features(batch_of(path, 448, quarters))[0, 1:])

    def references(self, paths: Sequence[str], quarters: int = 0) -> list[torch.Tensor]:
        return [self._reference(path, quarters) for path in paths]

    @staticmethod
    def distances(patches: torch.Tensor, references: Sequence[torch.Tensor]) -> torch.Tensor:
        return 1 - torch.stack([(patches.to(each.dtype) @ each.T).amax(dim=1).float() for each in references]).amax(
            dim=0
        )

    @staticmethod
    def score(distances: torch.Tensor) -> float:
        return float(distances.topk(len(distances) // 100).values.mean())


class PatchCore:
    """anomalib's model with its defaults: Wide ResNet-50's layers 2 and 3 at 256 px, and a coreset of 10%."""

    @torch.inference_mode()
    def __init__(self, good: Sequence[str]) -> None:
        from anomalib.models.image.patchcore.torch_model import PatchcoreModel

        torch.manual_seed(0)
        self.model = PatchcoreModel(layers=("layer2", "layer3"), backbone="wide_resnet50_2").train()
        for path in good:
            self.model(batch_of(path, 256))
        self.model.subsample_embedding(sampling_ratio=0.1)
        self.model.eval()

    @torch.inference_mode()
    def score(self, path: str) -> float:
        return float(self.model(batch_of(path, 256)).pred_score)
