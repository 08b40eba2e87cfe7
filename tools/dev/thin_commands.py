"""Copies a compilation database with at most two commands for each source, since clang-tidy runs them all.

A file of loops has one for each target and precision. The second is picked by the file's name, so that the
files reach every target's header between them.
"""
import json
import sys
import zlib
from pathlib import Path


def main(database: Path, folder: Path) -> None:
    commands: dict[str, list[dict[str, str]]] = {}
    for command in json.loads(database.read_text()):
        commands.setdefault(command["file"], []).append(command)
    kept = [first for first, *_ in commands.values()]
    kept += [rest[zlib.crc32(file.encode()) % len(rest)] for file, (_, *rest) in commands.items() if rest]
    folder.mkdir(exist_ok=True)
    (folder / database.name).write_text(json.dumps(kept))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
