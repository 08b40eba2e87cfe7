"""The twins of bench/transforms.c, written once over a peer's arrays and transforms."""
from dataclasses import dataclass
from typing import Any, Callable, Sequence

from peers.models import Array

NAMES = ("composed_gradient", "formula_gradient", "per_example", "jacobian", "value", "value_and_tangent")


@dataclass
class Transforms:
    """Each twin gives all of its results, of which the first is compared."""
    arrays: Any  # has exp and tanh
    functions: Any  # has grad, jacrev, jvp, vjp and vmap
    sigmoid: Callable[[Array], Array]
    cross_entropy: Callable[[Array, Array], Array]

    def composed(self, x: Array) -> Array:
        ripple = self.arrays.exp(-abs(x)) * self.sigmoid(3 * x)
        return (x * self.arrays.tanh(x + 1) + ripple) / (x * x + 2)

    def formula(self, x: Array) -> Array:
        return (x * self.sigmoid(1.7 * x) + 0.1 * self.arrays.exp(-x * x / 2)) / (1 + 0.2 * abs(x))

    def logits(self, x: Array, w: Sequence[Array]) -> Array:
        return self.arrays.tanh(x @ w[0] + w[1]) @ w[2] + w[3]

    def composed_gradient(self, x: Array, dy: Array) -> Sequence[Array]:
        return self.functions.vjp(self.composed, x)[1](dy)

    def formula_gradient(self, x: Array, dy: Array) -> Sequence[Array]:
        return self.functions.vjp(self.formula, x)[1](dy)

    def per_example(self, x: Array, labels: Array, *weights: Array) -> Sequence[Array]:
        def loss(w: Sequence[Array], one: Array, label: Array) -> Array:
            return self.cross_entropy(self.logits(one, w)[None], label[None])
        return self.functions.vmap(self.functions.grad(loss), (None, 0, 0))(weights, x, labels)

    def jacobian(self, x: Array, _: Array, *weights: Array) -> Sequence[Array]:
        return [self.functions.jacrev(self.logits)(x[:8], weights)]

    def value(self, x: Array, _: Array, *weights: Array) -> Sequence[Array]:
        return [self.logits(x, weights)]

    def value_and_tangent(self, x: Array, _: Array, *weights: Array) -> Sequence[Array]:
        return self.functions.jvp(lambda at: self.logits(at, weights), (x,), (x,))[::-1]
