"""Compiles each C block of the README and the docs, and reports in TAP.

usage: compile_docs.py SOURCE_ROOT COMPILER...
"""

import re
import subprocess
import sys
from pathlib import Path

FLAGS = "-std=c11 -Wall -Wextra -pedantic -Werror -Wno-unused-function -fsyntax-only -x c -".split()


def main(root: Path, compiler: list[str]) -> int:
    count = failures = 0
    for page in sorted([*root.glob("*.md"), *root.glob("docs/*.md")]):
        text = page.read_text(encoding="utf-8")
        for block in re.finditer(r"^```c\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
            code, name, line = block[1], page.relative_to(root), text.count("\n", 0, block.start(1)) + 1
            source = f'#line {line} "{name}"\n{code}'
            command = [*compiler, f"-I{root}/include", *FLAGS]
            has_failed = subprocess.run(command, input=source.encode()).returncode != 0
            count += 1
            failures += has_failed
            print(f"{'not ok' if has_failed else 'ok'} {count} - {name}:{line}")
    print(f"1..{count}")
    return 1 if failures or not count else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
