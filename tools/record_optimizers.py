"""Records what PyTorch's optimizers do, for the tests to compare with.

    python3 tools/record_optimizers.py tests/train/optimizers

The problems are those of tests/train/optimizers/problems.h and test_lbfgs.c.
"""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

START = [1.5, -0.7, 0.3, -2.0, 0.9]
RECORDED_STEPS = [1, 2, 10, 60]

# A class, a learning rate, and settings in the order of the C constructor; none stands for the short form.
METHODS: list[tuple[str, float, dict[str, Any]]] = [
    ("SGD", 0.05, {}),
    ("SGD", 0.02, {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1, "nesterov": False}),
    ("SGD", 0.02, {"momentum": 0.8, "dampening": 0, "weight_decay": 0.05, "nesterov": True}),
    ("Adam", 0.05, {}),
    ("Adam", 0.05, {"betas": (0.8, 0.9), "eps": 1e-2, "weight_decay": 0.1, "amsgrad": False}),
    ("Adam", 0.05, {"betas": (0.7, 0.6), "eps": 1e-3, "weight_decay": 0, "amsgrad": True}),
    ("AdamW", 0.05, {}),
    ("AdamW", 0.05, {"betas": (0.8, 0.7), "eps": 1e-2, "weight_decay": 0.3, "amsgrad": True}),
    ("Adamax", 0.05, {}),
    ("Adamax", 0.05, {"betas": (0.8, 0.9), "eps": 1e-2, "weight_decay": 0.1}),
    ("RMSprop", 0.01, {}),
    ("RMSprop", 0.01, {"alpha": 0.9, "eps": 1e-1, "weight_decay": 0.1, "momentum": 0.5, "centered": False}),
    ("RMSprop", 0.01, {"alpha": 0.95, "eps": 1e-1, "weight_decay": 0, "momentum": 0, "centered": True}),
    ("Adagrad", 0.2, {}),
    ("Adagrad", 0.2, {"lr_decay": 0.1, "initial_accumulator_value": 0.5, "eps": 1e-2, "weight_decay": 0.1}),
    ("Adadelta", 1, {}),
    ("Adadelta", 0.2, {"rho": 0.8, "eps": 1e-3, "weight_decay": 0.1}),
]

# A learning rate and the limits. Between them, the rates make the line search widen, narrow and run out.
SEARCHES: list[tuple[float, dict[str, Any]]] = [(1, {})]
SEARCHES += [
    (rate, {"max_iter": iterations, "max_eval": evaluations, "tolerance_grad": 1e-7, "tolerance_change": 1e-9,
            "history_size": history})
    for rate, iterations, evaluations, history
    in [(1, 4, 50, 2), (0.001, 4, 50, 5), (300, 4, 50, 5), (20, 9, 4, 5)]
]
SEARCH_STEPS = 2


def braced(items: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def flattened(settings: dict[str, Any]) -> str:
    groups = [value if isinstance(value, tuple) else (value,) for value in settings.values()]
    numbers = [float(number) for group in groups for number in group]
    return f"{len(numbers)}, {braced(numbers or [0])}"


def start() -> Any:
    return torch.tensor(START, dtype=torch.float64, requires_grad=True)


def record_method(name: str, rate: float, settings: dict[str, Any]) -> str:
    w = start()
    optimizer = getattr(torch.optim, name)([w], lr=rate, **settings)
    rows = []
    for step in range(1, RECORDED_STEPS[-1] + 1):
        optimizer.zero_grad()
        (w * w + torch.sin(2 * w)).sum().backward()
        optimizer.step()
        if step in RECORDED_STEPS:
            rows.append(braced(w.tolist()))
    return f'{{"{name.lower()}", {rate}, {flattened(settings)},\n {{' + ",\n  ".join(rows) + "}},\n"


def record_search(rate: float, limits: dict[str, Any]) -> str:
    w = start()
    optimizer = torch.optim.LBFGS([w], lr=rate, line_search_fn="strong_wolfe", **limits)
    evaluations = 0

    def rosenbrock() -> Any:
        nonlocal evaluations
        evaluations += 1
        optimizer.zero_grad()
        loss = (100 * (w[1:] - w[:-1] ** 2) ** 2 + (w[:-1] - 1) ** 2).sum()
        loss.backward()
        return loss.detach()

    rows = []
    for _ in range(SEARCH_STEPS):
        loss = optimizer.step(rosenbrock).item()
        rows.append(braced([loss, evaluations, braced(w.tolist())]))
    return f"{{{rate}, {flattened(limits)},\n {{" + ",\n  ".join(rows) + "}},\n"


def main() -> None:
    folder = Path(sys.argv[1])
    heading = f"/* Recorded from PyTorch {torch.__version__} by tools/record_optimizers.py. */\n"
    (folder / "methods.inc").write_text(heading + "".join(record_method(*method) for method in METHODS))
    (folder / "searches.inc").write_text(heading + "".join(record_search(*search) for search in SEARCHES))


if __name__ == "__main__":
    main()
