"""in_casadi.py BUILD: has CasADi load a network that tapegrad-onnx wrote, and holds it against CasADi's own."""
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import casadi
import numpy as np

STATES, CONTROLS, HIDDEN, HORIZON = 3, 2, 8, 6
random = np.random.default_rng(4)
WEIGHTS = {"a": random.normal(size=(STATES, HIDDEN)), "b": random.normal(size=(CONTROLS, HIDDEN)),
           "c": random.normal(size=(HIDDEN, STATES)) / 4}


def field(number: int, value: int | str | bytes) -> bytes:
    """Of a protobuf message, since CasADi's Python need not have onnx."""
    def varint(n: int) -> bytes:
        return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def onnx_model() -> bytes:
    """next = tanh(x a + u b) c, and cost = the sum of its squares; in float64."""
    double = 11

    def port(name: str, *lengths: int) -> bytes:
        shape = b"".join(field(1, field(1, length)) for length in lengths)
        return field(1, name) + field(2, field(1, field(1, double) + field(2, shape)))

    nodes = ["MatMul xa x a", "MatMul ub u:0 b", "Add z xa ub", "Tanh h z", "MatMul next h c",
             "ReduceSumSquare cost next"]
    graph = b"".join(field(1, b"".join(field(1, name) for name in inputs) + field(2, output) + field(4, op))
                     for op, output, *inputs in map(str.split, nodes))
    for name, w in WEIGHTS.items():
        graph += field(5, field(1, w.shape[0]) + field(1, w.shape[1]) + field(2, double) + field(8, name)
                       + field(9, w.astype("<f8").tobytes()))
    graph += field(11, port("x", 1, STATES)) + field(11, port("u:0", 1, CONTROLS))
    graph += field(12, port("next", 1, STATES)) + field(12, port("cost", 1, 1))
    return field(1, 8) + field(8, field(2, 18)) + field(7, graph)


def own_network() -> Any:
    x, u = casadi.MX.sym("x", STATES), casadi.MX.sym("u", CONTROLS)
    a, b, c = (casadi.DM(w.T) for w in WEIGHTS.values())
    y = c @ casadi.tanh(a @ x + b @ u)
    return casadi.Function("own", [x, u], [y, casadi.sumsqr(y)])


def results_of(network: Any) -> dict[str, Any]:
    """Its derivatives at a point, and the controls that steer it, which IPOPT finds with exact Hessians."""
    point = casadi.MX.sym("point", STATES + CONTROLS)
    y, cost = network(point[:STATES], point[STATES:])
    expressions = {"value": y, "Jacobian": casadi.jacobian(y, point), "Hessian": casadi.hessian(cost, point)[0],
                   "Hessian of a mix": casadi.hessian(casadi.dot(y, casadi.DM([1, -2, 3])), point)[0]}
    results = {name: casadi.Function("f", [point], [e])(np.linspace(-0.4, 0.5, point.numel())).full()
               for name, e in expressions.items()}
    problem = casadi.Opti()
    xs, us = problem.variable(STATES, HORIZON + 1), problem.variable(CONTROLS, HORIZON)
    problem.subject_to(xs[:, 0] == 0.2)
    total = casadi.sumsqr(us)
    for step in range(HORIZON):
        y, cost = network(xs[:, step], us[:, step])
        problem.subject_to(xs[:, step + 1] == y)
        total += cost
    problem.minimize(total)
    problem.solver("ipopt", {"print_time": False}, {"print_level": 0, "sb": "yes"})
    return results | {"optimal controls": problem.solve().value(us)}


def main(build: str) -> None:
    command = Path(build).resolve() / "extras/onnx/tapegrad-onnx"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.onnx").write_bytes(onnx_model())
        subprocess.run([command, "model.onnx", "net", "--hessian"], cwd=folder, check=True)
        flags = "-std=c99 -pedantic -Wall -Wextra -Werror -O2 -shared -fPIC net.c net_casadi.c -lm -o net.so"
        subprocess.run([os.environ.get("CC", "cc"), *flags.split()], cwd=folder, check=True)
        network = casadi.external("net", f"{folder}/net.so")
        assert network.name_in() + network.name_out() == ["x", "u_0", "next", "cost"]
        expected = results_of(own_network())
        for name, got in results_of(network).items():
            assert np.abs(expected[name]).max() > 0.01, name
            np.testing.assert_allclose(got, expected[name], rtol=1e-8, atol=1e-10, err_msg=name)
    print(f"CasADi {casadi.__version__} agrees on: {', '.join(expected)}")


if __name__ == "__main__":
    main(sys.argv[1])
