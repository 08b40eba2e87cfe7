"""JAX, with each whole call compiled, and the weights updated in place."""
import functools
from typing import Any, Callable, Iterable, Optional

import jax
import jax.numpy as jnp
import numpy as np

from peers import Call, Peer, Task, science, solvers, transforms
from peers.models import EPSILON, Array, Models, State

OPS: dict[str, Callable[..., Array]] = {
    **{name: getattr(jax.nn, name) for name in ("relu", "relu6", "elu", "celu", "selu", "sigmoid", "softplus",
                                                "log_sigmoid", "swish", "hard_swish", "mish", "gelu")},
    **{name: getattr(jnp, name) for name in ("abs", "square", "sqrt", "tanh", "clip")},
    "identity": jnp.copy,
    "linear": lambda x: x * 1.0 + 0.0,
    "bounded_relu": jax.nn.relu6,
    "leaky_relu": lambda x: jax.nn.leaky_relu(x, 0.2),
    "thresholded_relu": lambda x: jnp.where(x > 1, x, 0),
    "step": lambda x: (x > 0).astype(x.dtype),
    "hard_sigmoid": lambda x: jnp.clip(0.2 * x + 0.5, 0, 1),
    "scaled_tanh": jnp.tanh,
    "softsign": jax.nn.soft_sign,
    "gelu_erf": lambda x: jax.nn.gelu(x, approximate=False),
    "soft_shrink": lambda x: x - jnp.clip(x, -0.5, 0.5),
    "hard_shrink": lambda x: jnp.where(jnp.abs(x) > 0.5, x, 0),
    "matmul": lambda a, b, transpose_a, transpose_b: (a.T if transpose_a else a) @ (b.T if transpose_b else b),
}


class JaxModels(Models):
    def activate(self, x: Array, name: str) -> Array:
        return OPS[name](x)

    def product(self, x: Array, matrix: Array, bias: Array = None) -> Array:
        return x @ matrix if bias is None else x @ matrix + bias

    def conv(self, x: Array, stride: int = 1, has_bias: bool = False, is_depthwise: bool = False) -> Array:
        w = self.take()
        side, pad = len(w), len(w) // 2
        if is_depthwise:  # as shifted products, which XLA runs far faster than a convolution in groups
            padded, (_, height, width, _) = jnp.pad(x, ((0, 0), (pad, pad), (pad, pad), (0, 0))), x.shape
            return sum(padded[:, i:i + height, j:j + width] * w[i, j, :, 0] for i, j in np.ndindex(side, side))
        y = jax.lax.conv_general_dilated(x, w, (stride, stride), [(pad, pad)] * 2,
                                         dimension_numbers=("NHWC", "HWIO", "NHWC"))
        return y + self.take() if has_bias else y

    def max_pool(self, x: Array) -> Array:
        return x.reshape(len(x), x.shape[1] // 2, 2, x.shape[2] // 2, 2, -1).max((2, 4))

    def channels_last(self, x: Array) -> Array:
        return x

    def normalize(self, x: Array, axes: tuple[int, ...]) -> Array:
        centred = x - x.mean(axes, keepdims=True)
        variance = (centred ** 2).mean(axes, keepdims=True)
        return centred * jax.lax.rsqrt(variance + EPSILON) * self.take() + self.take()

    def batch_norm(self, x: Array) -> Array:
        return self.normalize(x, (0, 1, 2))

    def layer_norm(self, x: Array) -> Array:
        return self.normalize(x, (-1,))

    def causal_attention(self, q: Array, k: Array, v: Array) -> Array:
        # Written out, which on a CPU is faster than jax.nn.dot_product_attention.
        q, k, v = (x.swapaxes(1, 2) for x in (q, k, v))
        scores = q * q.shape[-1] ** -0.5 @ k.mT
        weights = jax.nn.softmax(jnp.where(jnp.tri(q.shape[2], dtype=bool), scores, -jnp.inf))
        return (weights @ v).swapaxes(1, 2)

    def look_up(self, tokens: Array, is_sparse: bool) -> Array:
        return self.take()[tokens]

    def quarters(self, x: Array) -> Iterable[Array]:
        return jnp.split(x, 4, -1)

    def scan(self, step: Callable[[State, Array], State], x: Array, width: int) -> Array:
        def body(state: State, one: Array) -> tuple[State, Array]:
            state = step(state, one)
            return state, state[0]
        zeros = jnp.zeros((len(x), width), x.dtype)
        return jax.lax.scan(body, (zeros, zeros), x.swapaxes(0, 1))[1].swapaxes(0, 1)

    def fused_lstm(self, x: Array) -> Array:
        w, u, bias = self.take(), self.take(), self.take()
        x = x @ w + bias
        return self.scan(lambda state, gates: self.next_state(gates + state[0] @ u, state[1]), x, len(u))

    def value_and_curvature(self, f: Callable[[Array], Array], x: Array) -> tuple[Array, Array]:
        def value_and_slope(at: Array) -> tuple[Array, Array]:
            u, pull_back = jax.vjp(f, at)
            return u, pull_back(jnp.ones_like(u))[0]
        (u, _), (_, curvature) = jax.jvp(value_and_slope, (x,), (jnp.ones_like(x),))
        return u, curvature

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], -1).mean()


def adam(w: Array, gradient: Array, moments: Any, count: Array, rate: float) -> tuple[Array, Any]:
    m, v = 0.9 * moments[0] + 0.1 * gradient, 0.999 * moments[1] + 0.001 * gradient ** 2
    return w - rate / (1 - 0.9 ** count) * m / (jnp.sqrt(v / (1 - 0.999 ** count)) + 1e-8), [m, v]


@functools.cache
def compiled_step(model: str, optimizer: str, rate: float) -> Callable[..., Any]:
    def step(state: Any, x: Array, targets: Array) -> tuple[Any, Array]:
        count, weights, moments = state
        loss, gradients = jax.value_and_grad(lambda ws: getattr(JaxModels(ws), model)(x, targets))(weights)
        stepped = [adam(w, gradient, own, count, rate) if optimizer == "adam" else (w - rate * gradient, own)
                   for w, gradient, own in zip(weights, gradients, moments)]
        return (count + 1, *map(list, zip(*stepped))), loss
    return jax.jit(step, donate_argnums=0)


def training_step(task: Task, tensors: list[Array]) -> Call:
    x, targets, *weights = tensors
    compiled = compiled_step(task.twin, **task.attrs)
    moments = [[jnp.zeros_like(w), jnp.zeros_like(w)] if task.attrs["optimizer"] == "adam" else []
               for w in weights]
    state = (jnp.float32(1), weights, moments)

    def step() -> Array:
        nonlocal state
        state, loss = compiled(state, x, targets)
        return loss.block_until_ready()
    return step


def op_call(task: Task, tensors: list[Array]) -> Call:
    op = functools.partial(OPS[task.twin], **task.attrs)

    def with_gradients(dy: Array, *xs: Array) -> tuple[Array, ...]:
        y, pull_back = jax.vjp(op, *xs)
        return (*pull_back(dy), y)

    forward, both = jax.jit(op), jax.jit(with_gradients)
    if not task.has_gradients:
        return lambda: forward(*tensors).block_until_ready()
    dy = forward(*tensors)
    return lambda: both(dy, *tensors)[0].block_until_ready()


def transform_call(task: Task, tensors: list[Array]) -> Call:
    twins = transforms.Transforms(jnp, jax, jax.nn.sigmoid, JaxModels([]).cross_entropy)
    twin = jax.jit(lambda *arrays: getattr(twins, task.twin)(*arrays))
    return lambda: twin(*tensors)[0].block_until_ready()


def solver_call(task: Task, tensors: list[Array]) -> Call:
    solve: Callable[..., Array] = getattr(solvers, task.twin)
    gradient = jax.jit(jax.grad(lambda *arrays: (solve(*arrays) ** 2).sum()))
    return lambda: gradient(*tensors).block_until_ready()


def science_call(task: Task, tensors: list[Array]) -> Call:
    gradient = jax.jit(jax.grad(getattr(science, task.twin)))
    return lambda: gradient(*tensors).block_until_ready()


class Jax:
    name, version = "JAX", str(jax.__version__)

    def prepare(self, task: Task) -> Optional[Call]:
        make = (training_step if task.is_training else transform_call if task.twin in transforms.NAMES
                else solver_call if task.twin in solvers.NAMES else science_call if task.twin in science.NAMES
                else op_call if task.twin in OPS else None)
        if not make:
            return None
        with np.load(task.inputs) as arrays:
            jax.config.update("jax_enable_x64", any(array.dtype == np.float64 for array in arrays.values()))
            tensors = [jax.device_put(array, may_alias=False) for array in arrays.values()]
        return make(task, tensors)

    def size_of(self, result: Any) -> float:
        return float(np.linalg.norm(np.asarray(result, np.float64)))


def make_peer(threads: int) -> Peer:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return Jax()
