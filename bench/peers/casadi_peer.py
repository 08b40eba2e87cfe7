"""CasADi on loops of scalars: its generated C, built at -O2 and called through its buffers."""
import functools
import os
import subprocess
import tempfile
from typing import Any, Optional

import casadi
import numpy as np

from peers import Call, Peer, Task, scalars


@functools.cache
def built_gradient(name: str, sizes: tuple[int, ...]) -> Any:
    twins = scalars.Scalars(casadi, lambda step, state, xs: functools.reduce(step, casadi.vertsplit(xs), state))
    symbols = [casadi.SX.sym(f"x{i}", size) for i, size in enumerate(sizes)]
    generator = casadi.CodeGenerator(name)
    generator.add(casadi.Function(name, symbols, [casadi.gradient(getattr(twins, name)(*symbols), symbols[0])]))
    with tempfile.TemporaryDirectory() as folder:
        source, library = generator.generate(f"{folder}/"), f"{folder}/{name}.so"
        subprocess.run([os.environ.get("CC", "cc"), "-O2", "-shared", "-fPIC", source, "-lm", "-o", library],
                       check=True)
        return casadi.external(name, library)


class Casadi:
    name, version = "CasADi", str(casadi.__version__)

    def prepare(self, task: Task) -> Optional[Call]:
        if task.twin not in scalars.NAMES:
            return None
        with np.load(task.inputs) as arrays:
            inputs = list(arrays.values())
        buffer, run = built_gradient(task.twin, tuple(x.size for x in inputs)).buffer()
        gradient = np.zeros_like(inputs[0])
        for i, x in enumerate(inputs):
            buffer.set_arg(i, x.data)
        buffer.set_res(0, gradient.data)
        self.alive = buffer, inputs  # `run` only points to them

        def call() -> Any:
            run()
            return gradient
        return call

    def size_of(self, result: Any) -> float:
        return float(np.linalg.norm(result))


def make_peer(threads: int) -> Peer:
    return Casadi()
