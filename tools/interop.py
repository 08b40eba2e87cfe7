"""Checks that files, DLPack tensors and models cross between Tapegrad and NumPy, safetensors and PyTorch.

Usage: python tools/interop.py PATH/TO/libtapegrad.so
"""

from __future__ import annotations

import gzip
import itertools
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from binding import DTYPES, Exported, Mismatch, Tapegrad, describe, expect
from interop_llama import llama, llama_decoding
from interop_models import gpt, lstm, resnet

WIDENED = {"int8": "int32", "int16": "int32", "uint16": "int32", "uint32": "int64", "uint64": "int64"}
SHAPES = [(), (5,), (2, 0, 3), (2, 3, 4)]
TG_QINT8 = 13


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


def npz_both_ways(tg: Tapegrad, path: Path) -> None:
    path = path.with_suffix(".npz")
    arrays: dict[str, Any] = {f"x{i}": x.numpy().T for i, x in enumerate(samples(DTYPES, "bfloat16"))}
    for save in (np.savez, np.savez_compressed):
        save(path, **arrays)
        tg.save_all(path, {name: tg.load_named(path, name) for name in arrays}, {})
        with np.load(path) as file:
            for name, array in arrays.items():
                expect(describe(file[name]) == describe(array), f"{array.dtype} {array.shape}")


def pt_from_pytorch(tg: Tapegrad, path: Path) -> None:
    tensors = [x.movedim(0, -1)[1:] if x.dim() else x for x in samples(DTYPES)]
    saved = {"array": np.ones(3), "state": {"views": tensors}}
    for is_zipped, protocol in itertools.product((True, False), range(1, 6)):
        torch.save(saved, path, pickle_protocol=protocol, _use_new_zipfile_serialization=is_zipped)
        for i, x in enumerate(tensors):
            expect(tg.describe(tg.load_named(path, f"state.views.{i}")) == describe(x), f"{x.dtype} {x.shape}")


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


def dlpack_read_only(tg: Tapegrad, path: Path) -> None:
    np.arange(6.0).tofile(path)
    mapped = np.memmap(path, np.float64, "r", shape=(2, 3))
    expect(tg.describe(tg.take_versioned(mapped)) == describe(np.asarray(mapped)), "a memory-mapped array")


CHECKS: list[Callable[[Tapegrad, Path], str | None]] = [
    npy_from_numpy,
    npy_to_numpy,
    npy_strings,
    npz_both_ways,
    pt_from_pytorch,
    csv_from_numpy,
    safetensors_from_pytorch,
    safetensors_to_pytorch,
    quantized_through_pytorch,
    dlpack_in,
    dlpack_out,
    dlpack_read_only,
    gpt,
    resnet,
    lstm,
    llama,
    llama_decoding,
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
            with tempfile.TemporaryDirectory() as directory:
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
