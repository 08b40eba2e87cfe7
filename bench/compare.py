"""Runs the benchmark in turns with its peers, and prints the tables of docs/performance.md."""
import argparse
import importlib.util
import json
import math
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Iterator

import report
from peers import Call, Peer, Task

BATCH_SECONDS, TURN_SECONDS = 0.002, 0.02  # as in main.c
TOLERANCE = 1e-3  # between the sizes of two results that are meant to be the same


def seconds_per_call(call: Call) -> float:
    """The fastest batch of calls in one turn."""
    best, count, end = math.inf, 1, time.perf_counter() + TURN_SECONDS
    while (start := time.perf_counter()) < end:
        for _ in range(count):
            call()
        seconds = time.perf_counter() - start
        best = min(best, seconds / count)
        count *= 2 if seconds < BATCH_SECONDS else 1
    return best


def load_peers(threads: int) -> list[Peer]:
    """Those that are installed. Everything gets the same cores, which is also the only limit that JAX obeys."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])
    os.environ["TAPEGRAD_THREADS"] = str(threads)
    os.environ["KMP_BLOCKTIME"] = "5"  # milliseconds until PyTorch's idle threads leave the cores to others
    return [importlib.import_module(f"peers.{name}_peer").make_peer(threads)
            for name in ("torch", "jax", "casadi") if importlib.util.find_spec(name)]


def twins_of(task: Task, size: float, peers: list[Peer]) -> Iterator[tuple[str, Call]]:
    """Each peer's call for the task, once it has been seen to give our result."""
    for peer in peers:
        if call := peer.prepare(task):
            theirs = peer.size_of(call())
            if not math.isclose(theirs, size, rel_tol=TOLERANCE):
                sys.exit(f"{task.twin} {task.attrs}: {peer.name}'s result has norm {theirs}, and ours {size}")
            yield peer.name, call


def measure(command: list[str], inputs: Path, peers: list[Peer], rounds: int) -> tuple[str, list[report.Row]]:
    """Returns what the library says of itself, and the rows. main.c describes the exchange."""
    rows = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as bench:
        assert bench.stdin and bench.stdout
        library = bench.stdout.readline().strip()
        while line := bench.stdout.readline():
            name, variant, _, _, _, size, twin, attrs = line.rstrip("\n").split("\t")
            task = Task(twin, json.loads(attrs), inputs, name.startswith("train/"), variant == "with gradients")
            calls = dict(twins_of(task, float(size), peers)) if twin else {}
            row = report.Row(name, variant)
            for turn in range(rounds):
                _, _, ours, alone, note, *_ = (bench.stdout.readline() if turn > 0 else line).split("\t")
                row.add_turn(float(ours), float(alone), note,
                             {peer: 1e6 * seconds_per_call(call) for peer, call in calls.items()})
                print("a" if turn + 1 < rounds else "n", end="", file=bench.stdin, flush=True)
            rows.append(row)
    if bench.returncode != 0 or not rows:
        sys.exit("the benchmark failed" if bench.returncode else "no case has such a name")
    return library, rows


def cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the benchmark's executable")
    parser.add_argument("prefixes", nargs="*", help="groups or cases, such as train or fourier/fft; else all")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5, help="how many turns each side gets on each row")
    parser.add_argument("--write", type=Path, metavar="PAGE", help="also replace these tables in that page")
    args = parser.parse_intermixed_args()
    if not 1 <= args.threads <= len(os.sched_getaffinity(0)) or args.rounds < 1:
        parser.error("it takes at least one round and one thread, and a core for each thread")

    peers = load_peers(args.threads)
    with tempfile.TemporaryDirectory() as folder:
        inputs = Path(folder) / "inputs.npz"
        command = [args.program, "--inputs", str(inputs), *args.prefixes]
        library, rows = measure(command, inputs, peers, args.rounds)
    beside = ", ".join(f"{peer.name} {peer.version}" for peer in peers) or "no peer"
    setting = f"{report.SETTING} {cpu_name()}: {library}, beside {beside}."
    tables = report.tables(rows, args.threads)
    print(setting, *tables, sep="\n\n")
    if args.write:
        report.write_page(args.write, setting, tables)
        if args.threads == 1 and peers and (not args.prefixes or "train" in args.prefixes):
            report.write_chart(args.write.parent / "plots" / "performance.svg", rows)


if __name__ == "__main__":
    main()
