"""Checks that what Tapegrad writes passes onnx.checker and agrees in ONNX Runtime.

Usage: python tools/onnx/agreement.py BUILD_FOLDER
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from torch import nn


def checked_output(path: Path, x: Any) -> Any:
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def check_saved_steps(build: Path, folder: Path) -> None:
    subprocess.run([build / "extras/onnx/save_steps"], cwd=folder, check=True)
    paths = sorted(folder.glob("*.npz"))
    assert paths
    for path in paths:
        pair = np.load(path)
        got = checked_output(path.with_suffix(".onnx"), pair["input"])
        np.testing.assert_allclose(got, pair["output"], rtol=1e-4, atol=2e-5, err_msg=path.stem, strict=True)
    print(f"ok: {len(paths)} saved steps pass onnx.checker and agree in ONNX Runtime")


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

    assert (checked_output(folder / "tuned.onnx", x.numpy()).argmax(1) == labels).all()
    before, after = (onnx.load(folder / name).graph.initializer for name in ("model.onnx", "tuned.onnx"))
    changed = {old.name for old, new in zip(before, after) if old.raw_data != new.raw_data}
    assert changed == {"4.weight", "4.bias"}, changed
    print("ok: PyTorch's model, fine-tuned and written back, has learnt in ONNX Runtime")


def main(build: Path) -> None:
    for check in (check_saved_steps, check_fine_tuning):
        with tempfile.TemporaryDirectory() as folder:
            check(build, Path(folder))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
