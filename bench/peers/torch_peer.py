"""Eager PyTorch at its best: channels-last images, fused kernels and optimizers, and sparse embeddings."""
import functools
from typing import Any, Callable, Iterable, Optional

import numpy as np
import torch
import torch.nn.functional as F

from peers import Call, Peer, Task, transforms
from peers.models import EPSILON, Array, Models, State
from peers.torch_ops import OPS


@functools.cache
def running_statistics(channels: int) -> tuple[Array, Array]:
    return torch.ones(channels), torch.ones(channels)


class TorchModels(Models):
    def activate(self, x: Array, name: str) -> Array:
        return OPS[name](x)

    def product(self, x: Array, matrix: Array, bias: Array = None) -> Array:
        return F.linear(x, matrix, bias)

    def conv(self, x: Array, stride: int = 1, has_bias: bool = False, is_depthwise: bool = False) -> Array:
        w = self.take()
        return F.conv2d(x, w, self.take() if has_bias else None, stride, w.shape[-1] // 2,
                        groups=len(w) if is_depthwise else 1)

    def max_pool(self, x: Array) -> Array:
        return F.max_pool2d(x, 2)

    def channels_last(self, x: Array) -> Array:
        return x.movedim(1, -1)

    def batch_norm(self, x: Array) -> Array:
        return F.batch_norm(x, *running_statistics(x.shape[1]), self.take(), self.take(), True, eps=EPSILON)

    def layer_norm(self, x: Array) -> Array:
        return F.layer_norm(x, x.shape[-1:], self.take(), self.take(), EPSILON)

    def causal_attention(self, q: Array, k: Array, v: Array) -> Array:
        q, k, v = (x.transpose(1, 2) for x in (q, k, v))
        return F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2)

    def look_up(self, tokens: Array, is_sparse: bool) -> Array:
        return F.embedding(tokens, self.take(), sparse=is_sparse)

    def quarters(self, x: Array) -> Iterable[Array]:
        return x.chunk(4, -1)

    def scan(self, step: Callable[[State, Array], State], x: Array, width: int) -> Array:
        zeros = torch.zeros(len(x), width)
        states = [(zeros, zeros)]
        for one in x.unbind(1):
            states.append(step(states[-1], one))
        return torch.stack([h for h, _ in states[1:]], 1)

    def fused_lstm(self, x: Array) -> Array:
        w, u, bias = self.take(), self.take(), self.take()
        zeros = torch.zeros(1, len(x), u.shape[1])
        return torch.lstm(x, (zeros, zeros), (w, u, bias, torch.zeros_like(bias)), has_biases=True,
                          num_layers=1, dropout=0, train=True, bidirectional=False, batch_first=True)[0]

    def value_and_curvature(self, f: Callable[[Array], Array], x: Array) -> tuple[Array, Array]:
        x = x.detach().requires_grad_()
        u = f(x)
        slope, = torch.autograd.grad(u.sum(), x, create_graph=True)
        return u, torch.autograd.grad(slope.sum(), x, create_graph=True)[0]

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        return F.cross_entropy(logits, labels)


def in_own_layout(role: str, array: Any) -> Array:
    x = torch.from_numpy(array)
    if role == "matrix":
        return x.T.contiguous()
    if role in ("filter", "depthwise"):
        x = (x.mT if role == "depthwise" else x).movedim(-1, 0).contiguous()
    return x.movedim(-1, 1) if role in ("images", "filter", "depthwise") else x


def training_step(task: Task, tensors: list[Array]) -> Call:
    x, targets, *weights = tensors
    weights = [w.requires_grad_() for w in weights]
    optimizer = (torch.optim.SGD(weights, task.attrs["rate"]) if task.attrs["optimizer"] == "sgd"
                 else torch.optim.Adam(weights, task.attrs["rate"], fused=True))

    def step() -> Array:
        optimizer.zero_grad()
        loss = getattr(TorchModels(weights), task.twin)(x, targets)
        loss.backward()
        optimizer.step()
        return loss
    return step


def op_call(task: Task, tensors: list[Array]) -> Call:
    forward = functools.partial(OPS[task.twin], *tensors, **task.attrs)
    if not task.has_gradients:
        return forward
    dy = forward()
    xs = [x.requires_grad_() for x in tensors if x.dtype != torch.int64]
    return lambda: torch.autograd.grad(forward(), xs, dy)[0]


def transform_call(task: Task, tensors: list[Array]) -> Call:
    twin = getattr(transforms.Transforms(torch, torch.func, torch.sigmoid, F.cross_entropy), task.twin)
    return lambda: twin(*tensors)[0]


class Torch:
    name, version = "PyTorch", str(torch.__version__)

    def prepare(self, task: Task) -> Optional[Call]:
        make = (training_step if task.is_training else transform_call if task.twin in transforms.NAMES
                else op_call if task.twin in OPS else None)
        if not make:
            return None
        with np.load(task.inputs) as arrays:
            tensors = [in_own_layout(name.split(".")[0], array).clone() for name, array in arrays.items()]
        return make(task, tensors)

    def size_of(self, result: Any) -> float:
        return float(result.detach().abs().double().norm())


def make_peer(threads: int) -> Peer:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    return Torch()
