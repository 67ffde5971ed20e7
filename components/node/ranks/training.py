"""A short DistributedDataParallel run of a small convolutional network, on random images of CIFAR's shape."""

import time

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from .device import Rank

_WARM_UP_STEPS = 3
_CLASSES = 10


def train(rank: Rank, steps: int, batch_size: int) -> float:
    """Gives the seconds that the timed steps took."""
    rank.free_arena()
    device = torch.device("cuda", rank.gpu.index) if rank.gpu else torch.device("cpu")
    images = torch.randn(batch_size, 3, 32, 32, device=device)
    labels = torch.randint(_CLASSES, (batch_size,), device=device)
    rank.arrived = True
    model = DistributedDataParallel(_network().to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for step in range(_WARM_UP_STEPS + steps):
        if step == _WARM_UP_STEPS:
            rank.engine.synchronize()
            started = time.perf_counter()
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
    rank.engine.synchronize()
    elapsed_s = time.perf_counter() - started
    if not loss.isfinite():
        raise ArithmeticError(f"the loss is {loss.item()}")
    return elapsed_s


def _network() -> nn.Module:
    """About 1.6 million parameters."""
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 64), (64, 128), (128, 256), (256, 512)):
        layers += [nn.Conv2d(inputs, outputs, 3, stride=2, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, _CLASSES))
