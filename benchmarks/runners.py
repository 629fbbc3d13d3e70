"""Compare the runners: `python benchmarks/runners.py FOLDER... [--device cuda]`.

Times `paper` beside a plain timm DataLoader loop. Then fits each FOLDER's
`train/` with the PyTorch runner and with the int8 one, and tests both models with the int8 one.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

from classrep import Classifier, Settings
from classrep.features.presets import PAPER_LAYER
from classrep.sources.find import labelled
from classrep.threads import thread_count


class Pictures(torch.utils.data.Dataset):
    def __init__(self, paths: list[str]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        image = Image.open(self.paths[index]).convert("RGB").resize((299, 299), Image.Resampling.BICUBIC)
        return torch.tensor(np.asarray(image)).permute(2, 0, 1) / 127.5 - 1


def eager(device: str) -> Callable[[list[str]], object]:
    network, kept = timm.create_model("inception_v3.tv_in1k", pretrained=True).eval().to(device), []
    network.get_submodule(PAPER_LAYER).register_forward_hook(lambda _m, _i, out: kept.append(out.flatten(1).cpu()))
    batch, workers = (8, 0) if device == "cpu" else (128, thread_count())

    @torch.inference_mode()
    def run(paths: list[str]) -> None:
        for images in torch.utils.data.DataLoader(Pictures(paths), batch, num_workers=workers):
            network(images.to(device))

    return run


def rate(run: Callable[[list[str]], object], paths: list[str]) -> float:
    run(paths[:16])
    start = time.perf_counter()
    run(paths)
    return len(paths) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare the runners.")
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--images", type=int, default=200, help="how many to time")
    args = parser.parse_args()

    paths = [item.path for item in labelled(args.folders[0] / "train")][: args.images]
    ours = rate(Classifier("paper", settings=Settings(cache=False, device=args.device)).embed, paths)
    theirs = rate(eager(args.device), paths)
    print(f"paper: {ours:.1f} images/s; timm: {theirs:.1f}; {ours / theirs:.2f}x", flush=True)
    for folder in args.folders:
        for device in ("torch-cpu" if args.device == "cpu" else args.device, "cpu"):
            model = Classifier().merge(Classifier.from_folder(folder / "train", settings=Settings(device=device)))
            result, expected = model.evaluate(folder / "test"), model.info()["expected_accuracy"]
            print(
                f"{folder.name}, fitted on {device}: top-1 {result.top1:.1%} (expected {expected:.1%}), "
                f"unknown {result.unknown_rate:.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
