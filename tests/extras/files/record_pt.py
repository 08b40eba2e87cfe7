"""Has PyTorch write the files that tests/extras/files/torch.c reads as "odd".

Usage: python tests/extras/files/record_pt.py tests/fuzz/seeds/torch
"""

from __future__ import annotations

import collections
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch


class Settings(dict[Any, Any]):
    pass


class Layers(list[Any]):
    pass


class Pair(NamedTuple):
    first: torch.Tensor
    second: int


def checkpoint() -> Settings:
    """Its plain tensors are [1], [2] and so on, in the order of the test's names."""
    plain = iter(torch.arange(1.0, 10.0)[:, None])
    return Settings(
        quantized=torch.quantize_per_tensor(torch.ones(3), 0.5, 1, torch.qint8),
        wide_codes=torch.quantize_per_tensor(torch.ones(3), 0.5, 1, torch.qint32),
        array=np.zeros(300, np.float32),
        by={np.int64(-7): next(plain), np.uint8(200): next(plain), (2, "b"): next(plain), (3,): next(plain),
            frozenset: next(plain), None: next(plain)},
        buffer=torch.nn.Buffer(next(plain)),
        layers=Layers([next(plain)]),
        pair=Pair(next(plain), 0),
        counts=collections.Counter(a=4),
        merges={(".", ".."): 0, ("..", "."): 1},
        best=np.float32(0.75),
        rate=0.1,
        done=True,
        steps=2**40,
    )


def main() -> None:
    folder = Path(sys.argv[1])
    torch.save(checkpoint(), folder / "odd_protocol_1.pth", pickle_protocol=1,
               _use_new_zipfile_serialization=False)
    torch.save(checkpoint(), folder / "odd_protocol_5.pt", pickle_protocol=5)
    torch.save(checkpoint(), folder / "odd_unzipped.pth", _use_new_zipfile_serialization=False)
    torch.serialization.set_crc32_options(False)
    torch.save(checkpoint(), folder / "odd_without_sums.pt")


if __name__ == "__main__":
    main()
