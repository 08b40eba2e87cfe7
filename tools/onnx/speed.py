"""Times compiled inference of models from PyTorch beside ONNX Runtime, each on one thread at batch 1.

Usage: python tools/onnx/speed.py BUILD_FOLDER
"""

import math
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import torchvision
from torch import nn

IMAGE = (1, 3, 224, 224)


def small_mlp() -> Any:
    return nn.Sequential(nn.Linear(17, 64), nn.ELU(), nn.Linear(64, 64), nn.ELU(), nn.Linear(64, 6))


MODELS = {
    "small MLP": (small_mlp, (1, 17)),
    "ResNet-18": (torchvision.models.resnet18, IMAGE),
    "MobileNetV2": (torchvision.models.mobilenet_v2, IMAGE),
}


def export(model: Any, shape: tuple[int, ...], path: Path) -> None:
    """The weights are random. A pass in training mode gives statistics that keep the signal alive."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
    model(torch.randn(2, *shape[1:]))
    torch.onnx.export(model.eval(), (torch.randn(shape),), path, input_names=["x"], dynamo=False)


def time_theirs(path: Path, x: Any) -> tuple[float, Any]:
    """With its input and output bound beforehand, which leaves Python the least to do."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    y = session.run(None, {"x": x})[0]
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_ortvalue_output(session.get_outputs()[0].name, onnxruntime.OrtValue.ortvalue_from_numpy(y))
    timer = timeit.Timer(lambda: session.run_with_iobinding(binding))
    runs = math.ceil(0.05 / min(timer.repeat(3, 1)))
    return min(timer.repeat(10, runs)) / runs, y


def main(build: Path, folder: Path) -> None:
    print("| Model | Tapegrad | ONNX Runtime | Ratio |\n|---|---|---|---|")
    path, inputs, outputs = folder / "model.onnx", folder / "x.npy", folder / "y.npy"
    for name, (make, shape) in MODELS.items():
        torch.manual_seed(0)
        export(make(), shape, path)
        np.save(inputs, torch.randn(shape).numpy())
        ours = float(subprocess.check_output([build / "extras/onnx/time_model", path, inputs, outputs]))
        theirs, y = time_theirs(path, np.load(inputs))
        np.testing.assert_allclose(np.load(outputs), y, rtol=1e-3, atol=1e-3 * np.abs(y).max())
        print(f"| {name} | {ours * 1e6:,.1f} µs | {theirs * 1e6:,.1f} µs | {theirs / ours:.2f}× |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).resolve(), Path(scratch))
