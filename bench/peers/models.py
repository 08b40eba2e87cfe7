"""The twins of bench/models.c, written once over the layers that each peer supplies."""
from abc import ABC, abstractmethod
from typing import Any, Callable, Iterable

Array = Any
State = tuple[Array, Array]

EPSILON = 1e-5
HEADS, GPT_BLOCKS = 4, 3


class Models(ABC):
    """One pass through a model, whose layers take the weights in the order in which the C side made them."""

    def __init__(self, weights: Iterable[Array]) -> None:
        self.take = iter(weights).__next__

    @abstractmethod
    def activate(self, x: Array, name: str) -> Array: ...

    @abstractmethod
    def product(self, x: Array, matrix: Array, bias: Array = None) -> Array: ...

    @abstractmethod
    def conv(self, x: Array, stride: int = 1, has_bias: bool = False, is_depthwise: bool = False) -> Array: ...

    @abstractmethod
    def max_pool(self, x: Array) -> Array: ...

    @abstractmethod
    def channels_last(self, x: Array) -> Array: ...

    @abstractmethod
    def batch_norm(self, x: Array) -> Array: ...

    @abstractmethod
    def layer_norm(self, x: Array) -> Array: ...

    @abstractmethod
    def causal_attention(self, q: Array, k: Array, v: Array) -> Array:
        """Over [batch, steps, heads, d]."""

    @abstractmethod
    def look_up(self, tokens: Array, is_sparse: bool) -> Array: ...

    @abstractmethod
    def quarters(self, x: Array) -> Iterable[Array]: ...

    @abstractmethod
    def scan(self, step: Callable[[State, Array], State], x: Array, width: int) -> Array:
        """Runs along the steps of x from an h and a c of zeros, and gives every h."""

    @abstractmethod
    def fused_lstm(self, x: Array) -> Array: ...

    @abstractmethod
    def value_and_curvature(self, f: Callable[[Array], Array], x: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def cross_entropy(self, logits: Array, labels: Array) -> Array: ...

    def dense(self, x: Array) -> Array:
        return self.product(x, self.take(), self.take())

    def hidden_layers(self, x: Array, activation: str) -> Array:
        return self.activate(self.dense(self.activate(self.dense(x), activation)), activation)

    def normed_conv(self, x: Array, stride: int = 1) -> Array:
        return self.batch_norm(self.conv(x, stride))

    def self_attention(self, x: Array) -> Array:
        q, k, v = (self.dense(x).reshape(*x.shape[:2], HEADS, -1) for _ in range(3))
        return self.dense(self.causal_attention(q, k, v).reshape(x.shape))

    def next_state(self, gates: Array, c: Array) -> State:
        i, f, g, o = self.quarters(gates)
        c = self.activate(f, "sigmoid") * c + self.activate(i, "sigmoid") * self.activate(g, "tanh")
        return self.activate(o, "sigmoid") * self.activate(c, "tanh"), c

    def classify(self, features: Array, labels: Array) -> Array:
        logits = self.dense(features)
        return self.cross_entropy(logits.reshape(-1, logits.shape[-1]), labels.reshape(-1))

    def mlp(self, x: Array, labels: Array) -> Array:
        return self.classify(self.hidden_layers(x, "elu"), labels)

    def pinn(self, x: Array, targets: Array) -> Array:
        u, curvature = self.value_and_curvature(lambda at: self.dense(self.hidden_layers(at, "tanh")), x)
        return ((curvature + u - targets) ** 2).mean()

    def cnn(self, x: Array, labels: Array) -> Array:
        for _ in range(2):
            x = self.max_pool(self.activate(self.conv(x, has_bias=True), "relu"))
        return self.classify(self.channels_last(x).reshape(len(x), -1), labels)

    def resnet(self, x: Array, labels: Array) -> Array:
        x = self.activate(self.normed_conv(x), "relu")
        for stride in (1, 2, 2):
            y = self.normed_conv(self.activate(self.normed_conv(x, stride), "relu"))
            x = self.activate(y + (x if stride == 1 else self.normed_conv(x, stride)), "relu")
        return self.classify(self.channels_last(x).mean((1, 2)), labels)

    def mobile(self, x: Array, labels: Array) -> Array:
        x = self.normed_conv(x, 2)
        for _ in range(3):
            y = self.conv(self.activate(self.normed_conv(x), "relu6"), is_depthwise=True)
            x = x + self.normed_conv(self.activate(self.batch_norm(y), "relu6"))
        return self.classify(self.channels_last(x).mean((1, 2)), labels)

    def cell(self, x: Array, labels: Array) -> Array:
        w, u, bias = self.take(), self.take(), self.take()

        def step(state: State, x: Array) -> State:
            return self.next_state(self.product(x, w, bias) + self.product(state[0], u), state[1])
        return self.classify(self.scan(step, x, len(bias) // 4), labels)

    def lstm(self, x: Array, labels: Array) -> Array:
        return self.classify(self.fused_lstm(x), labels)

    def attention(self, x: Array, labels: Array) -> Array:
        return self.classify(self.self_attention(x), labels)

    def gpt(self, tokens: Array, labels: Array) -> Array:
        x = self.look_up(tokens, is_sparse=False) + self.take()
        for _ in range(GPT_BLOCKS):
            x = x + self.self_attention(self.layer_norm(x))
            x = x + self.dense(self.activate(self.dense(self.layer_norm(x)), "gelu"))
        return self.classify(self.layer_norm(x), labels)

    def embedding(self, tokens: Array, labels: Array) -> Array:
        return self.classify(self.look_up(tokens, is_sparse=True).mean(1), labels)
