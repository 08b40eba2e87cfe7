"""Checks that files and DLPack tensors cross between Tapegrad and NumPy, safetensors and PyTorch unchanged.

Usage: python tools/interop.py PATH/TO/libtapegrad.so
"""

from __future__ import annotations

import ctypes
import gzip
import itertools
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p, py_object
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import nn

TOLERANCE = 1e-5
# In the order of tg_dtype.
DTYPES = ["float32", "float64", "float16", "bfloat16", "complex64", "complex128"]
DTYPES += ["int32", "int64", "uint8", "bool"]
WIDENED = {"int8": "int32", "int16": "int32", "uint16": "int32", "uint32": "int64", "uint64": "int64"}
SHAPES = [(), (5,), (2, 0, 3), (2, 3, 4)]
TG_QINT8 = 13
CAPSULE, USED_CAPSULE = b"dltensor", b"used_dltensor"


class Dims(ctypes.Structure):
    _fields_ = (("count", c_int), ("at", c_int64 * 8))


def dims(*lengths: int) -> Dims:
    return Dims(len(lengths), lengths)


Tensor = c_void_p
Texts = POINTER(c_char_p)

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
    "transpose": (Tensor, Tensor, Dims),
    "reshape": (Tensor, Tensor, Dims),
    "dense": (Tensor, Tensor, Tensor, Tensor, c_char_p),
    "conv2d": (Tensor, Tensor, Tensor, Tensor, Dims, c_char_p),
    "max_pool": (Tensor, Tensor, Dims),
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


def samples(dtypes: Sequence[str], without: str = "") -> Iterator[torch.Tensor]:
    for name, shape in itertools.product(dtypes, SHAPES):
        dtype = getattr(torch, name)
        if dtype.is_floating_point or dtype.is_complex:
            x = torch.randn(shape, dtype=dtype)
        else:
            x = torch.randint(-120 if dtype.is_signed else 0, 2 if name == "bool" else 120, shape).to(dtype)
        if name != without:
            yield x


def widened(x: torch.Tensor) -> tuple[str, tuple[int, ...], bytes]:
    name = describe(x)[0]
    return describe(x.to(getattr(torch, WIDENED.get(name, name))))


def npy_from_numpy(tg: Tapegrad, path: Path) -> None:
    tensors = samples([*DTYPES, *WIDENED], "bfloat16")
    for x, order, layout, version in itertools.product(tensors, "<>", "CF", (1, 2, 3)):
        array = x.numpy().astype(x.numpy().dtype.newbyteorder(order), order=layout)
        with path.open("wb") as file:
            np.lib.format.write_array(file, array, (version, 0))
        if version == 2:
            path.write_bytes(gzip.compress(path.read_bytes()))
        expect(tg.describe(tg.load(path)) == widened(x), f"{array.dtype} {array.shape} {layout} {version}.0")


def npy_to_numpy(tg: Tapegrad, path: Path) -> None:
    for x in samples(DTYPES, "bfloat16"):
        tg.save(path, tg.from_torch(x))
        expect(describe(np.load(path)) == describe(x), f"{x.dtype} {x.shape}")


def npy_strings(tg: Tapegrad, path: Path) -> None:
    texts = np.array([["", "größe"], ["猫", "😀"]]).T
    with path.open("wb") as file:
        np.save(file, texts)
    tg.save(path, tg.load(path))
    expect(np.array_equal(np.load(path), texts), "the strings changed")


def csv_from_numpy(tg: Tapegrad, path: Path) -> None:
    matrix = torch.randn(50, 3).numpy()
    for separator in " ,;\t":
        np.savetxt(path, matrix, delimiter=separator, header=separator.join("abc"))
        expect(tg.describe(tg.load(path)) == describe(matrix), f"separator {separator!r}")


def safetensors_from_pytorch(tg: Tapegrad, path: Path) -> None:
    tensors = {f"é.{i}": x for i, x in enumerate(samples([*DTYPES, *WIDENED], "complex128"))}
    safetensors.torch.save_file(tensors, path, {"note": '"猫"\n'})
    for name, x in tensors.items():
        expect(tg.describe(tg.load_named(path, name)) == widened(x), f"{x.dtype} {x.shape}")
    file = tg.safetensors_open(path)
    expect(tg.safetensors_metadata(file, "note").decode() == '"猫"\n', "the metadata changed")
    tg.safetensors_close(file)


def safetensors_to_pytorch(tg: Tapegrad, path: Path) -> None:
    tensors = {f"é.{i}": x for i, x in enumerate(samples(DTYPES, "complex128"))}
    tg.save_all(path, {name: tg.from_torch(x) for name, x in tensors.items()}, {"note": '"猫"\n'})
    with safetensors.safe_open(path, "pt") as file:
        expect(file.metadata() == {"note": '"猫"\n'}, "the metadata changed")
        for name, x in tensors.items():
            expect(describe(file.get_tensor(name)) == describe(x), f"{x.dtype} {x.shape}")


def quantized_through_pytorch(tg: Tapegrad, path: Path) -> None:
    x = torch.tensor([-1.0, 0.25, 2.0])
    tg.save_all(path, {"q": tg.quantize(tg.from_torch(x), TG_QINT8, 0.25, 3)}, {})
    with safetensors.safe_open(path, "pt") as file:
        codes, metadata = file.get_tensor("q").clone(), file.metadata()
    expect(codes.tolist() == [-1, 4, 11], "the codes are wrong")
    safetensors.torch.save_file({"q": codes}, path, metadata)
    expect(tg.describe(tg.dequantize(tg.load_named(path, "q"))) == describe(x), "scale or offset changed")


def dlpack_in(tg: Tapegrad, _path: Path) -> None:
    for x, importer in itertools.product(samples([*DTYPES, *WIDENED]), ("from_dlpack", "from_dlpack_shared")):
        for view in [x, x.permute(2, 0, 1), x[1:, ::2], x[:1].expand(4, -1, -1)] if x.dim() == 3 else [x]:
            for source in [view] if x.dtype == torch.bfloat16 else [view, view.numpy()]:
                expect(tg.describe(tg.take(source, importer)) == widened(view), f"{x.dtype} {view.shape}")
    backwards = np.arange(6.0).reshape(2, 3)[::-1, ::-1]
    expect(tg.describe(tg.take(backwards)) == describe(backwards), "negative strides")
    x = torch.ones(3)
    expect(tg.data(tg.take(x, "from_dlpack_shared")) == x.data_ptr(), "a shared import was copied")


def dlpack_out(tg: Tapegrad, _path: Path) -> None:
    for x, export in itertools.product(samples(DTYPES), (tg.to_dlpack, tg.to_dlpack_shared)):
        for peer in [torch] if x.dtype == torch.bfloat16 else [torch, np]:
            result = peer.from_dlpack(Exported(export(tg.from_torch(x))))
            expect(describe(result) == describe(x), f"{x.dtype} {x.shape} to {peer.__name__}")
    ones = tg.from_torch(torch.ones(3))
    torch.from_dlpack(Exported(tg.to_dlpack(ones))).zero_()
    expect(tg.describe(ones) == describe(torch.ones(3)), "PyTorch wrote through a copy")


def dense(tg: Tapegrad, path: Path, x: int, layer: int, activation: str) -> int:
    weights = tg.transpose(tg.load_named(path, f"{layer}.weight"), dims(1, 0))
    return int(tg.dense(x, weights, tg.load_named(path, f"{layer}.bias"), activation))


def convolve(tg: Tapegrad, path: Path, x: int, layer: int, padding: Dims, activation: str) -> int:
    filters = tg.transpose(tg.load_named(path, f"{layer}.weight"), dims(2, 3, 1, 0))
    return int(tg.conv2d(x, filters, tg.load_named(path, f"{layer}.bias"), padding, activation))


def compare(tg: Tapegrad, ours: int, theirs: torch.Tensor) -> str:
    result = torch.from_dlpack(Exported(tg.to_dlpack(ours)))
    expect(result.shape == theirs.shape, f"the shape is {result.shape}")
    difference = (result - theirs).abs().max().item()
    expect(difference <= TOLERANCE, f"the outputs differ by {difference:.1e}")
    return f"largest difference {difference:.1e}"


def mlp(tg: Tapegrad, path: Path) -> str:
    model = nn.Sequential(nn.Linear(784, 256), nn.ELU(), nn.Linear(256, 128), nn.GELU(), nn.Linear(128, 10))
    safetensors.torch.save_file(model.state_dict(), path)
    x = torch.randn(32, 784)
    hidden = dense(tg, path, dense(tg, path, tg.take(x), 0, "elu"), 2, "gelu_erf")
    return compare(tg, dense(tg, path, hidden, 4, "identity"), model(x))


def cnn(tg: Tapegrad, path: Path) -> str:
    features = [nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 16, (3, 5)), nn.Tanh()]
    model = nn.Sequential(*features, nn.Flatten(), nn.Linear(16 * 6 * 6, 10))
    safetensors.torch.save_file(model.state_dict(), path)
    x = torch.randn(4, 3, 16, 20)
    images = convolve(tg, path, tg.transpose(tg.take(x), dims(0, 2, 3, 1)), 0, dims(1, 1, 1, 1), "relu")
    images = convolve(tg, path, tg.max_pool(images, dims(2, 2)), 3, dims(), "tanh")
    flat = tg.reshape(tg.transpose(images, dims(0, 3, 1, 2)), dims(4, -1))
    return compare(tg, dense(tg, path, flat, 6, "identity"), model(x))


CHECKS: list[Callable[[Tapegrad, Path], str | None]] = [
    npy_from_numpy,
    npy_to_numpy,
    npy_strings,
    csv_from_numpy,
    safetensors_from_pytorch,
    safetensors_to_pytorch,
    quantized_through_pytorch,
    dlpack_in,
    dlpack_out,
    mlp,
    cnn,
]


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    tg = Tapegrad(sys.argv[1])
    torch.manual_seed(0)
    print(f"NumPy {np.__version__}, safetensors {safetensors.__version__}, PyTorch {torch.__version__}")
    failed = 0
    for check in CHECKS:
        tg.scope_begin()
        try:
            with tempfile.TemporaryDirectory() as directory, torch.no_grad():
                note = check(tg, Path(directory, "file"))
            print(f"ok      {check.__name__}" + (f": {note}" if note else ""))
        except Mismatch as mismatch:
            print(f"FAILED  {check.__name__}: {mismatch}")
            failed += 1
        tg.scope_end()
    if tg.live_bytes():
        print(f"FAILED  {tg.live_bytes()} bytes were never released")
        failed += 1
    print(f"{failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
