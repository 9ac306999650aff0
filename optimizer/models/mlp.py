"""Multilayer perceptrons in torch, several at once. Arrays go in and out as numpy.

Backpropagation is written out, as autograd's bookkeeping takes longer than nets of this size do.
"""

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

# Each activation, and what it makes of a gradient at a given input.
_ACTIVATIONS: dict[str, tuple[Callable[[Tensor], Tensor], Callable[[Tensor, Tensor], Tensor]]] = {
    # The exact form goes through oneDNN, which is far slower at this size.
    "gelu": (
        partial(functional.gelu, approximate="tanh"),
        partial(torch.ops.aten.gelu_backward.default, approximate="tanh"),
    ),
    "relu": (torch.relu, lambda gradient, z: gradient * (z > 0)),
    "sigmoid": (torch.sigmoid, lambda gradient, z: gradient * z.sigmoid() * (-z).sigmoid()),
}
_DROPPED = 0.1
_BAYES_NOISE = 0.05  # the likelihood's standard deviation, for costs of unit spread


def _tensor(array: Array) -> Tensor:
    return torch.tensor(array, dtype=torch.get_default_dtype())


class Nets:
    """Independently initialised nets of one shape, trained by Adam as one batch.

    With "dropout" or "bayes" (by backpropagation) a net is a distribution over functions: each
    training step draws one, and `redraw` picks the one that predictions use.
    With `averaging` below 1, predictions use a running mean of the weights, which is less noisy.
    A point may have several rows of inputs, and its value is then the mean over them.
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
        self._activation = activation
        self._count, self._randomness, self._averaging = count, randomness, averaging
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
        self._weights = weights
        self._average = weights.clone() if averaging < 1 else weights
        self._momentum, self._power = torch.zeros_like(weights), torch.zeros_like(weights)
        self._steps = 0
        self.redraw()

    def _layers(self, flat: Tensor) -> list[Tensor]:
        """Views of a flat tensor: each layer's weights, then its biases."""
        parts = zip(torch.split(flat, self._sizes), self._shapes, strict=True)
        return [part.view(self._count, *shape) for part, shape in parts]

    def _draw(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The weights of one function, and the derivative of each by what it is drawn from."""
        if self._randomness == "bayes":
            mean, log_deviation = weights.chunk(2)
            noise = log_deviation.exp() * torch.randn(len(mean), generator=self._random)
            return mean + noise, torch.stack([torch.ones_like(noise), noise])
        mask = torch.ones_like(weights)
        if self._randomness == "dropout":
            for layer in self._layers(mask)[2::2]:
                kept = torch.rand(*layer.shape[:2], 1, generator=self._random) > _DROPPED
                layer *= kept / (1 - _DROPPED)
        return weights * mask, mask

    def redraw(self) -> None:
        self._drawn = self._layers(self._draw(self._average)[0])

    def _forward(self, layers: list[Tensor], x: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Each layer's input, and its output before the activation."""
        activation = _ACTIVATIONS[self._activation][0]
        inputs, outputs = [x.flatten(0, -2).expand(self._count, -1, -1)], list[Tensor]()
        for weight, bias in zip(layers[::2], layers[1::2], strict=True):
            if outputs:
                inputs.append(activation(outputs[-1]))
            outputs.append(torch.baddbmm(bias, inputs[-1], weight))
        return inputs, outputs

    def _backward(self, layers: list[Tensor], outputs: list[Tensor], last: Tensor) -> list[Tensor]:
        """The gradient by each layer's output, given that by the last one's."""
        gradients, backwards = [last], _ACTIVATIONS[self._activation][1]
        for weight, output in zip(layers[-2:0:-2], outputs[-2::-1], strict=True):
            gradients.append(backwards(torch.bmm(gradients[-1], weight.mT), output))
        return gradients[::-1]

    @torch.inference_mode()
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
        points, targets = _tensor(x), _tensor(y[:, None])
        gradient = torch.empty(sum(self._sizes))
        parts, fixed = self._layers(gradient), self._randomness == "bagging"
        layers = self._layers(self._weights) if fixed else []
        for rows in map(torch.from_numpy, batches):
            if not fixed:
                drawn, derivatives = self._draw(self._weights)
                layers = self._layers(drawn)
            inputs, outputs = self._forward(layers, points.index_select(0, rows))
            each = outputs[-1].view(self._count, len(rows), -1)
            error = each.mean(2, keepdim=True) - targets.index_select(0, rows)
            error.clamp_(-huber, huber).mul_(2 / each[0].numel())
            last = error.expand_as(each).reshape_as(outputs[-1])
            for i, by in enumerate(self._backward(layers, outputs, last)):
                torch.bmm(inputs[i].mT, by, out=parts[2 * i])
                torch.sum(by, 1, keepdim=True, out=parts[2 * i + 1])
            self._step(gradient if fixed else (gradient * derivatives).ravel(), rate, decay, len(y))
        self.redraw()

    def _step(self, gradient: Tensor, rate: float, decay: float, shots: int) -> None:
        weights = self._weights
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
        if self._averaging < 1:
            self._average.lerp_(weights, max(self._averaging, 5 / (4 + self._steps)))

    def predict(self, x: Array) -> Array:
        """A row for each net, a column for each point."""
        each = self._forward(self._drawn, _tensor(x))[1][-1].view(self._count, len(x), -1)
        return each.mean(2).double().numpy()

    def slopes(self, x: Array) -> tuple[Array, Array]:
        """The nets' mean at each point, and its gradient."""
        outputs = self._forward(self._drawn, _tensor(x))[1]
        shares = torch.full_like(outputs[-1], len(x) / outputs[-1].numel())
        by_input = self._backward(self._drawn, outputs, shares)[0] @ self._drawn[0].mT
        values = outputs[-1].view(self._count, len(x), -1).mean((0, 2))
        return values.double().numpy(), by_input.sum(0).view(x.shape).double().numpy()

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
