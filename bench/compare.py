"""Turns the benchmark's rows, on standard input, into a table beside PyTorch's times where it is installed.

A row that comes several times counts with its best time, and PyTorch is timed as often.
With CHART=FILE.svg in the environment, also draws the ratios of the main rows.
"""
import math
import os
import sys
import timeit
from typing import Any, Callable, Optional

try:
    import torch
    import torch.nn.functional as F
except ImportError:
    HAS_TORCH = False
else:
    HAS_TORCH = True

Call = Callable[[], object]

MLPS = {
    "tiny": (32, [2, 16, 16, 2]),
    "small": (32, [64, 64, 64, 10]),
    "fashion": (128, [784, 256, 128, 10]),
    "wide": (256, [1024, 1024, 1024, 10]),
    "wide_batch": (2560, [1024, 1024, 1024, 10]),
}
TORCH_NAMES = {"swish": "silu", "log_sigmoid": "logsigmoid", "hard_sigmoid": "hardsigmoid", "gelu_erf": "gelu",
               "hard_swish": "hardswish", "soft_shrink": "softshrink", "hard_shrink": "hardshrink"}
CHARTED = ("train/", "grad/elu/", "grad/gelu/", "grad/relu/", "grad/sigmoid/", "grad/tanh/")


def activation(with_gradient: bool, name: str, size: int) -> Optional[Call]:
    if name == "gelu":
        function: Any = torch.nn.GELU("tanh")
    else:
        function = getattr(torch, name, None) or getattr(F, TORCH_NAMES.get(name, name), None)
    if function is None or name in ("linear", "clip"):
        return None
    x, dy = (torch.rand(size) * 12 - 6).requires_grad_(with_gradient), torch.rand(size)
    if with_gradient:
        return lambda: torch.autograd.grad(function(x), x, dy)
    return lambda: function(x)


def stack(widths: list[int], between: Any) -> Any:
    layers = [layer for pair in zip(widths, widths[1:]) for layer in (torch.nn.Linear(*pair), between())]
    return torch.nn.Sequential(*layers[:-1])


def training_step(name: str) -> Call:
    nn = torch.nn
    if name == "pinn":
        model, x = stack([1, 32, 32, 1], nn.Tanh), torch.rand(128, 1, requires_grad=True)
    elif name == "cnn":
        blocks = [layer for pair in ((1, 16), (16, 32))
                  for layer in (nn.Conv2d(*pair, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))]
        model = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(1568, 10)).to(memory_format=torch.channels_last)
        x = torch.rand(64, 1, 28, 28).to(memory_format=torch.channels_last)
    else:
        model, x = stack(MLPS[name][1], nn.ELU), torch.rand(MLPS[name][0], MLPS[name][1][0])
    targets = torch.rand(len(x), 1) if name == "pinn" else torch.randint(model(x).shape[1], (len(x),))
    adam = torch.optim.Adam(model.parameters(), lr=1e-4, fused=True)

    def derivative(y: Any) -> Any:
        return torch.autograd.grad(y.sum(), x, create_graph=True)[0]

    def step() -> None:
        adam.zero_grad()
        y = model(x)
        if name == "pinn":
            F.mse_loss(derivative(derivative(y)) + y, targets).backward()
        else:
            F.cross_entropy(y, targets).backward()
        adam.step()
    return step


def torch_microseconds(row: str) -> Optional[float]:
    """The fastest of nine batches of about 20 ms, as the C side measures."""
    kind, *rest = row.split("/")
    if kind not in ("train", "forward", "grad"):
        return None
    call = training_step(rest[0]) if kind == "train" else activation(kind == "grad", rest[0], int(rest[1]))
    if call is None:
        return None
    count = math.ceil(0.02 / min(timeit.repeat(call, number=1, repeat=3)))
    return min(timeit.repeat(call, number=count, repeat=9)) / count * 1e6


def write_chart(path: str, ratios: dict[str, float]) -> None:
    """Bars on a logarithmic scale, from a ratio of 1."""
    def place(ratio: float) -> float:
        return 230 + 170 * math.log10(ratio)

    bottom = 44 + 22 * len(ratios)
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="660" height="{bottom + 26}" '
             'font-family="sans-serif" font-size="12">', '<rect width="100%" height="100%" fill="#fff"/>',
             '<text x="10" y="22" font-size="14">PyTorch\'s time over Tapegrad\'s (logarithmic)</text>']
    for tick in (1, 3, 10, 30, 100):
        parts.append(f'<path d="M{place(tick):.0f} 36V{bottom}" stroke="#ccc"/><text x="{place(tick):.0f}" '
                     f'y="{bottom + 16}" text-anchor="middle">{tick}</text>')
    for i, (name, ratio) in enumerate(ratios.items()):
        y, (left, right) = 42 + 22 * i, sorted((place(1), place(ratio)))
        parts.append(f'<text x="10" y="{y + 12}">{name}</text><rect x="{left:.0f}" y="{y}" height="16" '
                     f'width="{right - left:.1f}" fill="{"#0072b2" if ratio >= 1 else "#d55e00"}"/>'
                     f'<text x="{right + 5:.0f}" y="{y + 12}">{ratio:.1f}</text>')
    with open(path, "w") as chart:
        chart.write("\n".join([*parts, "</svg>\n"]))


def main() -> None:
    (_, threads, setting), *rows = (line.rstrip("\n").split("\t") for line in sys.stdin)
    if HAS_TORCH:
        torch.set_num_threads(int(threads))
        torch.set_flush_denormal(True)
    peer = f"PyTorch {torch.__version__}" if HAS_TORCH else "PyTorch is not installed"
    print(f"Threads: {threads}; {setting}; {peer}.\n")
    print("| Row | µs | PyTorch µs | Ratio | Note |\n|---|--:|--:|--:|---|")
    best: dict[str, tuple[float, str]] = {}
    best_of_torch: dict[str, float] = {}
    for name, microseconds, note in (row for row in rows if row[0] != "threads"):
        best[name] = min(best.get(name, (math.inf, "")), (float(microseconds), note))
        if HAS_TORCH and (theirs := torch_microseconds(name)):
            best_of_torch[name] = min(best_of_torch.get(name, math.inf), theirs)

    ratios = {}
    for name, (ours, note) in best.items():
        theirs = best_of_torch.get(name)
        if theirs and name.startswith(CHARTED):
            ratios[name] = theirs / ours
        beside = f"{float(f'{theirs:.3g}'):g} | {theirs / ours:.2f}" if theirs else " | "
        print(f"| {name} | {float(f'{ours:.3g}'):g} | {beside} | {note} |")
    if ratios and "CHART" in os.environ:
        write_chart(os.environ["CHART"], ratios)


if __name__ == "__main__":
    main()
