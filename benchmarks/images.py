"""Tell shirts from T-shirts in Fashion-MNIST, tinted so that the tint goes with the label."""

import argparse
import gzip
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
import torch
from network import measure
from torch import nn
from torch.utils.data import Dataset

import fairlearn_partial as fp

T_SHIRT, SHIRT = 0, 6
TINTS = {"warm": (1.0, 0.8, 0.6), "cool": (0.6, 0.8, 1.0)}


class Tinted(Dataset):
    """Images that are tinted as they are read: 90% of shirts cool, and 90% of T-shirts warm.

    Each channel also gets a random gain, so the tint cannot always be read from the image.
    """

    def __init__(self, folder: Path, part: str, seed: int) -> None:
        images, labels = (
            np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header)
            for name, header in [
                (f"{part}-images-idx3-ubyte.gz", 16),
                (f"{part}-labels-idx1-ubyte.gz", 8),
            ]
        )
        kept, rng = np.isin(labels, [T_SHIRT, SHIRT]), np.random.default_rng(seed)
        self.images = torch.tensor(images.reshape(-1, 1, 28, 28)[kept])
        self.y = 1 * (labels[kept] == SHIRT)
        self.tint = np.where(rng.random(len(self.y)) < 0.1 + 0.8 * self.y, "cool", "warm")
        gains = np.array([TINTS[tint] for tint in self.tint]) + rng.normal(
            0, 0.15, (len(self.y), 3)
        )
        self.gains = torch.tensor(gains / 255, dtype=torch.float32)[..., None, None]

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, row: int) -> torch.Tensor:
        return self.images[row] * self.gains[row]


def small_net() -> nn.Module:
    """Return two convolutions and a hidden layer. The classifier adds the last layer."""
    return nn.Sequential(
        nn.Conv2d(3, 16, 3, stride=2),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2),
        nn.ReLU(),
        nn.Flatten(),
        nn.LazyLinear(64),
        nn.ReLU(),
    )


def backbone(name: str) -> nn.Module:
    """Return a pretrained timm model without its last layer, behind a resizing step."""
    import timm

    model = timm.create_model(name, pretrained=True, num_classes=0)
    return nn.Sequential(nn.Upsample(size=64, mode="bilinear"), nn.BatchNorm2d(3), model)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds Fashion-MNIST's four .gz files")
    parser.add_argument("--backbone", help="a timm model, such as resnet18.a1_in1k")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    module = partial(backbone, arguments.backbone) if arguments.backbone else small_net
    rate = 3e-4 if arguments.backbone else 2e-3  # large steps would undo the pretraining
    runs = []
    for seed in range(arguments.seeds):
        train, test = (Tinted(arguments.folder, part, seed) for part in ("train", "t10k"))
        recorded = fp.datasets.hide_groups(train.tint, 0.05, random_state=seed + 1000)
        for name, weight, groups in (
            ("No penalty", 0, None),
            ("5% known", 1, recorded),
            ("All known", 1, train.tint),
        ):
            start = perf_counter()
            model = fp.SoftFairNetClassifier(
                module=module, fairness_weight=weight, learning_rate=rate, random_state=seed
            )
            result = measure(
                model.fit(train, train.y, groups).predict_proba(test), test.y, test.tint
            )
            runs.append(pd.Series(result | {"seconds": perf_counter() - start}, name=name))
    print(pd.DataFrame(runs).groupby(level=0, sort=False).agg(["mean", "std"]).round(3).to_string())
