"""Multilayer perceptrons in torch, several at once. Arrays go in and out as numpy."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..space import Array

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    # The exact form goes through oneDNN, which makes a training step of this size 40% longer.
    "gelu": partial(functional.gelu, approximate="tanh"),
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
}
_DROPPED = 0.1
_BAYES_NOISE = 0.05  # the likelihood's standard deviation, for costs of unit spread


def _tensor(array: Array) -> Tensor:
    return torch.tensor(array, dtype=torch.float32)


class Nets:
    """Independently initialised nets of one shape, trained by Adam as one batch.

    With "dropout" or "bayes" (by backpropagation) a net is a distribution over functions: each
    training step draws one, and `redraw` picks the one that predictions use.
    With `averaging` below 1, predictions use a running mean of the weights, which is less noisy.
    """

    def __init__(
        self,
        inputs: int,
        seed: int,
        *,
        count: int = 1,
        depth: int = 5,
        width: int = 64,
        activation: str = "gelu",
        randomness: str = "bagging",
        gain: float = 1.0,
        averaging: float = 1.0,
    ) -> None:
        self._random = torch.Generator().manual_seed(seed)
        self._activation, self._randomness = _ACTIVATIONS[activation], randomness
        self._count, self._width, self._averaging = count, width, averaging
        self._shapes = [
            shape
            for before, after in pairwise([inputs, *[width] * depth, 1])
            for shape in ((before, after), (1, after))
        ]
        self._sizes = [count * rows * columns for rows, columns in self._shapes]
        spreads = [
            0.5 if i % 2 else gain * math.sqrt(2 / rows) for i, (rows, _) in enumerate(self._shapes)
        ]
        spread = torch.tensor(spreads).repeat_interleave(torch.tensor(self._sizes))
        # One flat tensor makes an Adam step a handful of operations.
        weights = spread * torch.randn(len(spread), generator=self._random)
        if randomness == "bayes":
            weights = torch.cat([weights, torch.full_like(weights, -5.0)])  # log deviations
        self._average = weights.clone()
        self._weights = weights.requires_grad_()
        self._momentum, self._power = torch.zeros_like(weights), torch.zeros_like(weights)
        self._steps = 0
        self.redraw()

    def _draw(self, weights: Tensor) -> list[Tensor]:
        if self._randomness == "bayes":
            mean, log_deviation = weights.chunk(2)
            weights = mean + log_deviation.exp() * torch.randn(len(mean), generator=self._random)
        layers = [
            part.view(self._count, *shape)
            for part, shape in zip(torch.split(weights, self._sizes), self._shapes, strict=True)
        ]
        if self._randomness == "dropout":
            for i in range(2, len(layers), 2):
                kept = torch.rand(self._count, self._width, 1, generator=self._random) > _DROPPED
                layers[i] = layers[i] * kept / (1 - _DROPPED)
        return layers

    def redraw(self) -> None:
        self._drawn = self._draw(self._average)

    def _forward(self, layers: list[Tensor], x: Tensor) -> Tensor:
        x = x.expand(self._count, -1, -1)
        for weight, bias in zip(layers[:-2:2], layers[1:-2:2], strict=True):
            x = self._activation(torch.baddbmm(bias, x, weight))
        return torch.baddbmm(layers[-1], x, layers[-2])[..., 0]

    def train(
        self,
        x: Array,
        y: Array,
        batches: list[Array],
        rate: float = 1e-3,
        huber: float = math.inf,
        decay: float = 1e-8,
    ) -> None:
        """Take a step on each batch of rows. Errors beyond `huber` count linearly."""
        inputs, targets = _tensor(x), _tensor(y)
        for rows in map(torch.from_numpy, batches):
            predicted = self._forward(self._draw(self._weights), inputs[rows])
            error = (predicted.detach() - targets[rows]).clamp_(-huber, huber)
            (gradient,) = torch.autograd.grad(predicted, self._weights, error * (2 / len(rows)))
            self._step(gradient, rate, decay, len(y))
        self.redraw()

    def _step(self, gradient: Tensor, rate: float, decay: float, shots: int) -> None:
        weights = self._weights.detach()
        if self._randomness == "bayes":
            # The gradient of the divergence from a standard normal prior.
            mean, log_deviation = weights.chunk(2)
            pull = torch.cat([mean, (2 * log_deviation).exp() - 1])
            gradient.add_(pull, alpha=2 * _BAYES_NOISE**2 / shots)
        else:
            gradient.add_(weights, alpha=decay)
        self._steps += 1
        self._momentum.lerp_(gradient, 0.1)
        self._power.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
        rate *= math.sqrt(1 - 0.999**self._steps) / (1 - 0.9**self._steps)
        weights.addcdiv_(self._momentum, self._power.sqrt().add_(1e-8), value=-rate)
        self._average.lerp_(weights, max(self._averaging, 5 / (4 + self._steps)))

    def predict(self, x: Array) -> Array:
        """A row for each net, a column for each point."""
        return self._forward(self._drawn, _tensor(x)).double().numpy()

    def slopes(self, x: Array, member: int | None = None) -> tuple[Array, Array]:
        """One net's value, or the mean of all, at each point, and its gradient."""
        points = _tensor(x).requires_grad_()
        values = self._forward(self._drawn, points)
        mean = values.mean(dim=0) if member is None else values[member]
        (gradient,) = torch.autograd.grad(mean.sum(), points)
        return mean.detach().double().numpy(), gradient.double().numpy()

    def fit(self, x: Array, y: Array, epochs: int, rng: np.random.Generator) -> int:
        """Train in blocks of epochs until one gains under 20%; return the number of blocks.

        Batches hold 16 shots, or more where that keeps an epoch to 16 steps, which see at most
        4,096 shots.
        """
        loss, blocks = self._loss(x, y), 0
        while True:
            orders = (rng.permutation(len(y))[:4096] for _ in range(epochs))
            steps = min(math.ceil(len(y) / 16), 16)
            self.train(x, y, [rows for order in orders for rows in np.array_split(order, steps)])
            before, loss, blocks = loss, self._loss(x, y), blocks + 1
            if not 1e-6 < loss <= 0.8 * before:
                return blocks

    def _loss(self, x: Array, y: Array) -> float:
        return float(np.mean((self.predict(x) - y) ** 2))
