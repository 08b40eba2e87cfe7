"""As much of Tapegrad as interop.py needs, through ctypes."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint64, c_void_p, py_object
from pathlib import Path
from typing import Any

import numpy as np
import torch

# In the order of tg_dtype.
DTYPES = ["float32", "float64", "float16", "bfloat16", "complex64", "complex128"]
DTYPES += ["int32", "int64", "uint8", "bool"]
NO_TENSOR = 1
CAPSULE, USED_CAPSULE = b"dltensor", b"used_dltensor"
VERSIONED_CAPSULE, USED_VERSIONED_CAPSULE = b"dltensor_versioned", b"used_dltensor_versioned"


class Dims(ctypes.Structure):
    _fields_ = (("count", c_int), ("at", c_int64 * 8))


def dims(*lengths: int) -> Dims:
    return Dims(len(lengths), lengths)


class ConvOptions(ctypes.Structure):
    _fields_ = (
        *(("activation", c_char_p), ("no_bias", c_bool), ("groups", c_int64)),
        *((name, Dims) for name in ("strides", "dilations", "padding", "output_padding")),
        *(("attrs", c_void_p), ("attr_count", c_int)),
    )


class RecurrentOptions(ctypes.Structure):
    _fields_ = (
        ("dropout", c_double),
        ("bidirectional", c_bool),
        ("no_bias", c_bool),
        ("layers", c_int),
    )


class AttentionOptions(ctypes.Structure):
    _fields_ = (
        ("cache", c_void_p),
        ("no_bias", c_bool),
        ("dropout", c_double),
        ("cache_steps", c_int64),
        ("positions", c_void_p),
        ("kv_heads", c_int64),
        ("rotary_base", c_double),
    )


class DenseOptions(ctypes.Structure):
    _fields_ = (("no_bias", c_bool), ("attrs", c_void_p), ("attr_count", c_int))


def options(kind: type[ctypes.Structure], **fields: object) -> Any:
    return ctypes.pointer(kind(**fields))


Tensor = c_void_p
Texts = POINTER(c_char_p)
Model = Options = Optimizer = c_void_p
LAYER = (Tensor, Model, c_char_p, Tensor)

# The result, then the arguments.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "data": (c_void_p, Tensor),
    "dtype_name": (c_char_p, c_int),
    "dtype_of": (c_int, Tensor),
    "dtype_size": (c_size_t, c_int),
    "shape": (Dims, Tensor),
    "size": (c_int64, Tensor),
    "from_data": (Tensor, c_int, Dims, c_char_p),
    "live_bytes": (c_size_t,),
    "scope_begin": (None,),
    "scope_end": (None,),
    "load": (Tensor, c_char_p),
    "save": (c_int, c_char_p, Tensor),
    "load_named": (Tensor, c_char_p, c_char_p),
    "save_named_with": (c_int, c_char_p, Texts, POINTER(Tensor), c_int, Texts, Texts, c_int),
    "safetensors_open": (c_void_p, c_char_p),
    "safetensors_metadata": (c_char_p, c_void_p, c_char_p),
    "safetensors_close": (None, c_void_p),
    "to_dlpack": (c_void_p, Tensor),
    "to_dlpack_shared": (c_void_p, Tensor),
    "from_dlpack": (Tensor, c_void_p),
    "from_dlpack_shared": (Tensor, c_void_p),
    "quantize": (Tensor, Tensor, c_int, c_double, c_int),
    "dequantize": (Tensor, Tensor),
    "from_dlpack_versioned": (Tensor, c_void_p, c_bool),
    "add": (Tensor, Tensor, Tensor),
    "mul": (Tensor, Tensor, Tensor),
    "relu": (Tensor, Tensor),
    "item": (c_double, Tensor),
    "softmax_cross_entropy": (Tensor, Tensor, Tensor),
    "tape_begin": (None,),
    "sgd_with": (Optimizer, c_void_p, c_int, c_double, c_double, c_double, c_double, c_bool),
    "optimizer_set_group_by_name": (c_int, Optimizer, Model, c_char_p, c_double, c_double),
    "minimize": (c_int, Optimizer, Tensor),
    "optimizer_free": (None, Optimizer),
    "model_new": (Model, c_uint64),
    "model_free": (None, Model),
    "model_tie": (c_int, Model, c_char_p, c_char_p),
    "model_set_training": (c_int, Model, c_bool),
    "model_trainable": (c_void_p, Model),
    "model_trainable_count": (c_int, Model),
    "load_state_dict": (c_int, c_char_p, Model),
    "save_state_dict": (c_int, c_char_p, Model),
    "nn_dense": (*LAYER, c_int64, c_char_p),
    "nn_embedding": (*LAYER, c_int64, c_int64),
    "nn_conv": (*LAYER, c_int64, c_int64, c_int64, c_int64),
    "nn_conv_with": (*LAYER, c_int64, Dims, Options),
    "nn_conv_transpose": (*LAYER, c_int64, c_int64, c_int64, c_int64),
    "nn_flatten": (Tensor, Tensor),
    "nn_batch_norm": LAYER,
    "nn_layer_norm": LAYER,
    "nn_rms_norm": LAYER,
    "nn_dense_with": (*LAYER, c_int64, c_char_p, Options),
    "nn_self_attention_with": (*LAYER, c_int64, c_bool, Tensor, Options),
    "nn_self_attention": (*LAYER, c_int64, c_bool),
    "nn_lstm_with": (*LAYER, c_int64, Tensor, Tensor, Tensor, c_void_p, c_void_p, Options),
}

new_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))
capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
rename_capsule = ctypes.PYFUNCTYPE(c_int, py_object, c_char_p)(("PyCapsule_SetName", ctypes.pythonapi))


class Mismatch(Exception):
    """Tapegrad failed, or gave another result than its peer."""


def expect(condition: object, what: str) -> None:
    if not condition:
        raise Mismatch(what)


class Tapegrad:
    """Offers tg_<name> as a method that raises the library's errors."""

    def __init__(self, path: str) -> None:
        self.library = ctypes.CDLL(path)
        self.library.tg_error_message.restype = c_char_p

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = self.library[f"tg_{name}"]
        function.restype, *function.argtypes = SIGNATURES[name]

        def call(*arguments: object) -> Any:
            result = function(*(str(a).encode() if isinstance(a, (str, Path)) else a for a in arguments))
            message = self.library.tg_error_message().decode()
            self.library.tg_error_clear()
            expect(not message, message)
            return result

        return call

    def from_torch(self, x: torch.Tensor) -> int:
        dtype, shape, data = describe(x)
        return int(self.from_data(DTYPES.index(dtype) + 1, dims(*shape), data))

    def describe(self, x: int) -> tuple[str, tuple[int, ...], bytes]:
        dtype, shape = self.dtype_of(x), self.shape(x)
        data = ctypes.string_at(self.data(x), self.size(x) * self.dtype_size(dtype))
        return self.dtype_name(dtype).decode(), tuple(shape.at[: shape.count]), data

    def save_all(self, path: Path, tensors: dict[str, int], metadata: dict[str, str]) -> None:
        def texts(items: Sequence[str]) -> Any:
            return (c_char_p * len(items))(*(item.encode() for item in items))

        handles = (Tensor * len(tensors))(*tensors.values())
        keys, values = texts(list(metadata)), texts(list(metadata.values()))
        self.save_named_with(path, texts(list(tensors)), handles, len(tensors), keys, values, len(metadata))

    def take(self, x: Any, importer: str = "from_dlpack") -> int:
        capsule = x.__dlpack__()
        tensor = getattr(self, importer)(capsule_pointer(capsule, CAPSULE))
        rename_capsule(capsule, USED_CAPSULE)
        return int(tensor)

    def take_versioned(self, x: Any) -> int:
        capsule = x.__dlpack__(max_version=(1, 0))
        tensor = self.from_dlpack_versioned(capsule_pointer(capsule, VERSIONED_CAPSULE), True)
        rename_capsule(capsule, USED_VERSIONED_CAPSULE)
        return int(tensor)

    def to_torch(self, x: int) -> torch.Tensor:
        return torch.from_dlpack(Exported(self.to_dlpack(x)))


class Exported:
    """A DLManagedTensor in Python's protocol, for one consumer."""

    def __init__(self, managed: int) -> None:
        self.managed = managed

    def __dlpack__(self, **_options: object) -> Any:
        return new_capsule(self.managed, CAPSULE, None)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0


def describe(x: Any) -> tuple[str, tuple[int, ...], bytes]:
    """The dtype, shape and row-major bytes of an array or a PyTorch tensor."""
    if isinstance(x, np.ndarray):
        return x.dtype.name, x.shape, x.astype(x.dtype.newbyteorder("=")).tobytes()
    dense = x.clone(memory_format=torch.contiguous_format)
    data = ctypes.string_at(dense.data_ptr(), dense.numel() * dense.element_size())
    return str(x.dtype).removeprefix("torch."), tuple(x.shape), data
