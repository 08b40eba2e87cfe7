#!/usr/bin/env python3
"""generate.py FOLDER BUILD

Writes the library there as its public headers and a few C files that need no flags, from Meson's own lists of
sources, which it configures in BUILD. As a script of `meson dist`, it adds bundle/ to the release."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

sys.dont_write_bytecode = True
from names import Unit, in_groups, is_guarded, text_of  # noqa: E402

ROOT = Path(os.environ.get("MESON_PROJECT_DIST_ROOT") or Path(__file__).parents[2]).resolve()
HERE = ROOT / "packaging/bundle"

# The bytes of a vector, and the instructions that it takes.
TARGETS = {
    "portable": (16, ""),
    "avx2": (32, "avx2,fma,f16c"),
    "avx512": (64, "avx2,fma,f16c,avx512f,avx512dq,avx512bw,avx512vl"),
    "neon": (16, ""),
}

WITH_INSTRUCTIONS = """\
#ifdef __clang__
#include <immintrin.h>
/* These versions can have AVX-512 without its widest registers, as zig asks them to. */
#if VECTOR_BYTES == 64 && __clang_major__ >= 18 && __clang_major__ <= 21 && !defined(__apple_build_version__)
#pragma clang attribute push(__attribute__((target("{0},evex512"))), apply_to = function)
#else
#pragma clang attribute push(__attribute__((target("{0}"))), apply_to = function)
#endif
#else
#pragma GCC target("{0}")
#pragma GCC optimize("schedule-insns", "sched-pressure", "no-tree-loop-distribute-patterns")
#endif
{1}
#ifdef __clang__
#pragma clang attribute pop
#endif
"""


def run(*command: str | Path) -> None:
    done = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8")
    if done.returncode:
        sys.exit(done.stdout)


def configure(build: Path) -> tuple[list[Path], list[Path]]:
    """Makes the generated headers, and returns the library's plain sources and those of its loops."""
    if (build / "build.ninja").exists():
        run("ninja", "-C", build, "build.ninja")
    else:
        run("meson", "setup", build, ROOT, "--auto-features=disabled", "-Dexamples=false", "-Dtargets=")
    plain: set[str] = set()
    loops: set[str] = set()
    for target in json.loads(text_of(build / "meson-info/intro-targets.json")):
        folder = Path(target["defined_in"]).relative_to(ROOT).parts[0]
        if folder in ("bench", "tools"):
            continue
        if target["type"] == "custom":
            run("ninja", "-C", build, *(os.path.relpath(file, build) for file in target["filename"]))
        for part in target["target_sources"] if target["type"].endswith("library") else []:
            files = part.get("sources", []) + part.get("generated_sources", [])
            is_loops = "-DTARGET=portable" in part["parameters"]
            (loops if is_loops else plain).update(file for file in files if file.endswith(".c"))
    return [Path(file) for file in sorted(plain)], [Path(file) for file in sorted(loops)]


def joined(units: list[Unit], build: Path, target: str = "portable") -> str:
    """The sources in turn, with each of the project's own headers in the place of its first #include."""
    seen: set[Path] = set()

    def include(match: re.Match[str]) -> str:
        name = match[1] or f"ops/simd/{target}.h"
        path = ROOT / name if (ROOT / name).exists() else build / name
        if path in seen:
            return ""
        seen.update([path] if is_guarded(path) else [])
        return expanded(text_of(path))

    def expanded(text: str) -> str:
        return re.sub(r'^#include (?:"(.*)"|TARGET_HEADER).*\n', include, text, flags=re.M)

    text = ""
    for number, unit in enumerate(units):
        top = build if build in unit.path.parents else ROOT
        text += f"\n/* ======== {unit.path.relative_to(top)} ======== */\n"
        body = re.sub(r"(?s)\A(?:/\*.*?\*/|#include[^\n]*|\s)*", "", text_of(unit.path))
        text += expanded(text_of(unit.path).removesuffix(body))
        text += "".join(f"#define {name} {name}_in_{number}\n" for name in sorted(unit.renamed))
        text += expanded(body)
        text += "".join(f"#undef {name}\n" for name in sorted(unit.renamed | unit.own_macros))
    return text


def groups_of(paths: list[Path], build: Path, *variants: list[str]) -> list[list[Unit]]:
    preprocessor = ["cc", "-std=c11", "-D_GNU_SOURCE", f"-I{ROOT}", f"-I{ROOT}/include", f"-I{build}"]
    units = [Unit(path) for path in paths]
    for unit in units:
        for flags in variants:
            unit.read(preprocessor + flags)
    return in_groups(units)


def loop_macros(target: str, precision: int) -> list[str]:
    return [f"TARGET {target}", f"VECTOR_BYTES {TARGETS[target][0]}", f"PRECISION {precision}"]


def c_files(build: Path) -> dict[str, str]:
    plain, loops = configure(build)
    # The headers of other systems, which cannot be read here, stay away from the rest.
    system = [path for path in plain if path.parent == ROOT / "runtime/os"]
    groups = groups_of(system, build, ["-DHAS_LAPACK"])
    groups += groups_of([path for path in plain if path not in system], build, [])
    files = {f"tapegrad_{number}.c": joined(group, build) for number, group in enumerate(groups, 1)}

    # Some loops exist only where there are many registers.
    variants = [["-D" + macro.replace(" ", "=") for macro in loop_macros("portable", precision)]
                + ['-DTARGET_HEADER="ops/simd/portable.h"', "-DVECTOR_REGISTERS=32"] for precision in (32, 64)]
    for number, group in enumerate(groups_of(loops, build, *variants), 1):
        for target, (_, instructions) in TARGETS.items():
            text = joined(group, build, target)
            if instructions:
                text = WITH_INSTRUCTIONS.format(instructions, text)
            if target != "portable":
                text = f"#ifdef HAS_TARGET_{target.upper()}\n{text}#else\ntypedef int left_out;\n#endif\n"
            for precision in (32, 64):
                macros = "".join(f"#define {macro}\n" for macro in loop_macros(target, precision))
                files[f"tapegrad_{target}_{precision}_{number}.c"] = macros + text

    version = json.loads(text_of(build / "meson-info/intro-projectinfo.json"))["version"]
    start = (f"/* A part of Tapegrad {version}, under the MIT licence. Generated: do not edit. */\n"
             f'#define TAPEGRAD_VERSION "{version}"\n' + text_of(HERE / "preamble.h"))
    return {name: start + text for name, text in files.items()}


def main(folder: Path, build: Path) -> None:
    files = c_files(build.resolve())
    files |= {str(path.relative_to(ROOT / "include")): text_of(path) for path in ROOT.glob("include/**/*.h*")}
    files |= {path.name: text_of(path) for path in (ROOT / "LICENSE", HERE / "CMakeLists.txt")}
    for old in [*folder.glob("tapegrad_*.c"), *folder.glob("tapegrad/*")]:
        if str(old.relative_to(folder)) not in files:
            old.unlink()
    # What has not changed keeps its time, for make.
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        main(Path(sys.argv[1]), Path(sys.argv[2]))
    elif "MESON_PROJECT_DIST_ROOT" in os.environ:
        with tempfile.TemporaryDirectory() as scratch:
            main(ROOT / "bundle", Path(scratch))
    else:
        sys.exit(__doc__)
