"""Checks that what Tapegrad writes passes onnx.checker and agrees in ONNX Runtime.

Usage: python tools/onnx/agreement.py BUILD_FOLDER
"""

import ctypes
import math
import socket
import struct
import subprocess
import sys
import tempfile
from io import BufferedRWPair
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from torch import nn

# A tensor's element type, rank and lengths, as tests/extras/onnx/onnx_runtime.c has them.
MAX_RANK = 8
HEADER = struct.Struct(f"{2 + MAX_RANK}q")


def checked_session(path: Path) -> Any:
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path)


def size_in_bytes(element_type: int, shape: list[int]) -> int:
    return math.prod(shape) * onnx.helper.tensor_dtype_to_np_dtype(element_type).itemsize


def read_tensor(stream: BufferedRWPair) -> Any:
    element_type, rank, *lengths = HEADER.unpack(stream.read(HEADER.size))
    elements = stream.read(size_in_bytes(element_type, lengths[:rank]))
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(lengths[:rank], element_type)
    if elements:
        ctypes.memmove(value.data_ptr(), elements, len(elements))
    return value


def packed(value: Any) -> bytes:
    element_type, shape = value.element_type(), value.shape()
    size = size_in_bytes(element_type, shape)
    header = HEADER.pack(element_type, len(shape), *shape, *[0] * (MAX_RANK - len(shape)))
    return header + (ctypes.string_at(value.data_ptr(), size) if size else b"")


def serve(stream: BufferedRWPair) -> int:
    """Opens and runs files for a test, which judges the outputs. Returns the number of files."""
    session: Any = None
    files = 0
    while request := stream.readline().decode():
        verb, _, argument = request.rstrip("\n").partition(" ")
        try:
            if verb == "open":
                files += 1
                session, outputs = checked_session(Path(argument)), []
            else:
                input_count, output_count = map(int, argument.split())
                inputs = {f"input{i}": read_tensor(stream) for i in range(input_count)}
                outputs = session.run_with_ort_values([f"output{i}" for i in range(output_count)], inputs)
            stream.write(b"\n" + b"".join(map(packed, outputs)))
        except Exception as error:  # ONNX Runtime's errors share no narrower class
            stream.write(" ".join(repr(error).split()).encode()[:400] + b"\n")
        stream.flush()
    return files


def check_saved_files(program: Path) -> None:
    ours, theirs = socket.socketpair()
    with subprocess.Popen([program], stdin=theirs.fileno()) as test, ours, ours.makefile("rwb") as stream:
        theirs.close()
        files = serve(stream)
    assert test.returncode == 0 and files > 0, f"{program.name} failed"
    print(f"ok: {program.name}: {files} saved files pass onnx.checker and agree in ONNX Runtime")


def check_fine_tuning(build: Path, folder: Path) -> None:
    """From PyTorch, with external data, through the example and back."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(), nn.Linear(576, 4))
    x, labels = torch.randn(32, 3, 8, 8), np.arange(32) % 4
    torch.onnx.export(model.eval(), (x,), folder / "model.onnx", verbose=False, external_data=True)
    np.save(folder / "x.npy", x.numpy())
    np.save(folder / "labels.npy", labels)
    arguments = ["model.onnx", "4.*", "x.npy", "labels.npy", "tuned.onnx"]
    subprocess.run([str(build / "extras/onnx/fine_tune"), *arguments], cwd=folder, check=True)

    session = checked_session(folder / "tuned.onnx")
    logits = session.run(None, {session.get_inputs()[0].name: x.numpy()})[0]
    assert (logits.argmax(1) == labels).all()
    before, after = (onnx.load(folder / name).graph.initializer for name in ("model.onnx", "tuned.onnx"))
    changed = {old.name for old, new in zip(before, after) if old.raw_data != new.raw_data}
    assert changed == {"4.weight", "4.bias"}, changed
    print("ok: PyTorch's model, fine-tuned and written back, has learnt in ONNX Runtime")


def main(build: Path) -> None:
    onnxruntime.set_default_logger_severity(4)  # many runs are meant to fail
    for name in ("loops", "saving", "sweep"):
        check_saved_files(build / f"tests/extras/onnx/{name}_in_onnx_runtime")
    with tempfile.TemporaryDirectory() as folder:
        check_fine_tuning(build, Path(folder))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
