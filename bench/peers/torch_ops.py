"""PyTorch's twin of each op, which takes Tapegrad's attributes. A view is copied, since ours are copies."""
from typing import Any, Callable

import torch
import torch.nn.functional as F

Tensor = Any


def dilation2d(x: Tensor, taps: Tensor) -> Tensor:
    """PyTorch has no such op."""
    windows = x.unfold(1, taps.shape[0], 1).unfold(2, taps.shape[1], 1)
    return (windows + taps.permute(2, 0, 1)).flatten(-2).max(-1).values


def space_to_batch(x: Tensor, block: list[int]) -> Tensor:
    return x.unflatten(2, (-1, block[1])).unflatten(1, (-1, block[0])).permute(2, 4, 0, 1, 3, 5).flatten(0, 2)


def batch_to_space(x: Tensor, block: list[int]) -> Tensor:
    return x.unflatten(0, (*block, -1)).permute(2, 3, 0, 4, 1, 5).flatten(3, 4).flatten(1, 2)


def eigh(a: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(a)
    return vectors * values.unsqueeze(-2)


def svd(a: Tensor) -> Tensor:
    u, s, vt = torch.linalg.svd(a, full_matrices=False)
    return (u * s.unsqueeze(-2)) @ vt


OPS: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(F, name) for name in ("relu6", "elu", "celu", "selu", "softplus", "softsign", "mish")},
    **{name: getattr(torch, name) for name in ("abs", "square", "sqrt", "relu", "sigmoid", "tanh", "clip",
                                               "log2", "log10", "erfc", "lgamma", "digamma", "logaddexp")},
    "leaky_relu": lambda x: F.leaky_relu(x, 0.2),
    "thresholded_relu": lambda x: F.threshold(x, 1, 0),
    "log_sigmoid": F.logsigmoid,
    "swish": F.silu,
    "hard_swish": F.hardswish,
    "gelu": lambda x: F.gelu(x, approximate="tanh"),
    "gelu_erf": F.gelu,
    "soft_shrink": F.softshrink,
    "hard_shrink": F.hardshrink,

    "matmul": lambda a, b, transpose_a, transpose_b: (a.T if transpose_a else a) @ (b.T if transpose_b else b),

    "conv2d": F.conv2d,
    "depthwise_conv2d": lambda x, w, padding: F.conv2d(x, w, padding=padding, groups=len(w)),
    "conv2d_transpose": lambda x, w, shape, strides: F.conv_transpose2d(x, w, stride=strides),
    "conv3d": F.conv3d,
    "max_pool3d": lambda x, window: F.max_pool3d(x, window),
    "avg_pool3d": lambda x, window: F.avg_pool3d(x, window),
    "resize": lambda x, size, method: F.interpolate(x, size, mode=method),
    "lrn": lambda x, radius, beta: F.local_response_norm(x, 2 * radius + 1, alpha=2 * radius + 1, beta=beta),
    "dilation2d": dilation2d,
    "space_to_batch": space_to_batch,
    "batch_to_space": batch_to_space,

    "take_along_axis": lambda x, indices: torch.gather(x, -1, indices),
    "scatter_add": lambda x, indices, updates: torch.scatter_add(x, -1, indices, updates),
    "strided_slice": lambda x, begin, end, strides: x[tuple(map(slice, begin, end, strides))].contiguous(),
    "slice_update": lambda x, update, begin: x.slice_scatter(update, 0, begin[0], begin[0] + len(update)),
    "mirror_pad": lambda x, before, after: F.pad(x, (before[2], after[2], before[1], after[1]), "reflect"),
    "roll": lambda x, shift: x.roll(shift, -1),
    "sort": lambda x: x.sort(stable=True).values,
    "diagonal": lambda x: x.diagonal(0, -2, -1).contiguous(),
    "diagonal_matrix": torch.diag_embed,

    "norm": lambda x, axes: torch.linalg.vector_norm(x, dim=axes),
    "deviation": lambda x, axes: x.std(axes, correction=0),

    "einsum": lambda *xs, equation: torch.einsum(equation, *xs),
    "cholesky": torch.linalg.cholesky,
    "solve": torch.linalg.solve,
    "triangular_solve": lambda a, b: torch.linalg.solve_triangular(a, b, upper=False),
    "inverse": torch.linalg.inv,
    "det": torch.linalg.det,
    "log_abs_det": lambda a: torch.linalg.slogdet(a).logabsdet,
    "eigenvalues": torch.linalg.eigvalsh,
    "singular_values": torch.linalg.svdvals,
    "qr": lambda a: torch.matmul(*torch.linalg.qr(a)),
    "eigh": eigh,
    "svd": svd,

    "fft": torch.fft.fft,
    "ifft": lambda x, axis: torch.fft.ifft(x, dim=axis),
    "rfft": torch.fft.rfft,
    "irfft": torch.fft.irfft,
}
