"""Which names a C source declares and uses, and so which sources can be compiled as one."""

import functools
import re
import subprocess
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

SYSTEM = "<system>"
TAG = "struct "  # before the name of a struct, a union or an enum, which no function clashes with
LITERAL = r'"(?:\\.|[^"\\])*"|\'(?:\\.|[^\'\\])*\''
TOKEN = re.compile(LITERAL + r"|\.?\d[\w.]*|\w+|\S")
IS_NAME = re.compile(r"[A-Za-z_]").match
IS_EXTERNAL = re.compile(r"tgi?_").match


@functools.cache
def text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8")


@functools.cache
def is_guarded(path: Path) -> bool:
    return re.search(r"^#ifndef (\w+_H)\n#define \1\n", text_of(path), re.M) is not None


def declared_in(tokens: list[str]) -> set[str]:
    """The functions, objects, types, tags and enumerators at file scope."""
    names: set[str] = set()
    brackets: list[str] = []
    in_initializer = False
    padded = ["", "", *tokens, ""]
    for earlier, before, token, after in zip(padded, padded[1:], padded[2:], padded[3:]):
        if token in ("(", "[", "{"):
            is_body = token == "{" and before == ")" and not in_initializer
            is_enum = token == "{" and "enum" in (before, earlier)
            brackets.append("enum" if is_enum else "body" if is_body else token)
        elif token in (")", "]", "}"):
            del brackets[-1:]
        elif not brackets and token in ("=", ",", ";"):
            in_initializer = token == "="
        elif in_initializer or "body" in brackets or not IS_NAME(token) or token.startswith("_"):
            continue
        elif before in ("struct", "union", "enum"):
            names |= {TAG + token} if after == "{" else set()
        elif brackets[-1:] == ["enum"]:
            names |= {token} if before in ("{", ",") else set()
        elif not brackets:
            is_last = after in ("(", "[", "=", ",", ";", "__attribute__")
            names |= {token} if is_last and token not in ("static", "extern", "inline", "struct") else set()
        elif brackets == ["("] and (earlier, before, after) == ("(", "*", ")"):
            names.add(token)
    return names - {"void", "int", "char", "long", "float", "double", "const", "unsigned", "typedef"}


@functools.cache
def words_in(text: str) -> set[str]:
    return set(re.findall(r"\w+", re.sub(r"(?s)/\*.*?\*/|" + LITERAL, "", text)))


@functools.cache
def scan(text: str) -> tuple[set[str], set[str], set[str]]:
    """What a piece of the preprocessor's output declares, defines as macros, and uses as tags."""
    declared = declared_in(TOKEN.findall(re.sub(r"^ *#.*", "", text, flags=re.M)))
    return ({name for name in declared if not IS_EXTERNAL(name)},
            set(re.findall(r"^#define ([^_]\w*)", text, re.M)),
            set(re.findall(r"\b(?:struct|union|enum) (\w+)", text)))


def preprocessed(path: Path, preprocessor: list[str]) -> dict[str, str]:
    """The output for each origin: a header or the source. A file with no include guard is a part of
    the one that includes it."""
    output = subprocess.check_output([*preprocessor, "-E", "-dD", path], encoding="utf-8")
    pieces = re.split(r'^# \d+ "(.*)"(.*)\n', output, flags=re.M)
    texts: dict[str, list[str]] = {}
    origins = [str(path)]
    for file, flags, text in zip(pieces[1::3], pieces[2::3], pieces[3::3]):
        if "1" in flags:
            is_system = "3" in flags or file.startswith("<")
            origins.append(SYSTEM + file if is_system else file if is_guarded(Path(file)) else origins[-1])
        elif "2" in flags:
            origins.pop()
        if not file.startswith("<"):
            texts.setdefault(origins[-1], []).append(text)
    return {origin: "".join(parts) for origin, parts in texts.items()}


@dataclass
class Unit:
    """A source with its headers."""
    path: Path
    origins: dict[str, str] = field(default_factory=dict)  # of each name that outlasts the source
    own_macros: set[str] = field(default_factory=set)
    header_macros: set[str] = field(default_factory=set)
    words: set[str] = field(default_factory=set)  # outside the system's headers
    renamed: set[str] = field(default_factory=set)

    def read(self, preprocessor: list[str]) -> None:
        texts = preprocessed(self.path, preprocessor)
        own, written = texts.pop(str(self.path)), text_of(self.path)
        declared, macros, _ = scan(own)
        self.own_macros |= macros | set(re.findall(r"^ *# *define (\w+)", written, re.M))
        self.words |= words_in(written) | words_in(own)
        spellings = {name.removeprefix(TAG) for name in declared}

        # A macro that renames a name would also change a member, a header's tag, or text made by #.
        members = set(re.findall(r"(?:\.|->|__builtin_offsetof ?\([^,]*,)\s*(\w+)", own))
        fixed = set(re.findall(r'"(\w+)"', own)) - set(re.findall(r'"(\w+)"', written)) | self.own_macros
        for origin, text in texts.items():
            names, macros, tags = scan(text)
            is_system = origin.startswith(SYSTEM)
            self.origins.update(dict.fromkeys(names | macros, SYSTEM if is_system else origin))
            self.header_macros |= macros
            fixed |= spellings & words_in(text) if is_system else tags | names | members & words_in(text)
            self.words |= set() if is_system else words_in(text_of(Path(origin)))
        self.renamed |= {name for name in declared if name.removeprefix(TAG) not in fixed}
        self.origins.update(dict.fromkeys(declared - self.renamed, str(self.path)))

    def is_disturbed_by(self, earlier: "Unit") -> set[str]:
        return ({name for name, origin in self.origins.items() if earlier.origins.get(name, origin) != origin}
                | (earlier.header_macros & self.words) - self.header_macros)


def in_groups(units: list[Unit]) -> list[list[Unit]]:
    """Few lists, in each of which the sources can follow one another in one file."""
    groups: list[list[Unit]] = []
    sums: list[Unit] = []
    for unit in units:
        place = next((i for i, earlier in enumerate(sums) if not unit.is_disturbed_by(earlier)), len(sums))
        if place == len(sums):
            groups.append([])
            sums.append(Unit(unit.path))
        groups[place].append(unit)
        sums[place].origins |= unit.origins
        sums[place].header_macros |= unit.header_macros
    # Most names are the only ones of their spelling, and stay as they are.
    for group in groups:
        uses = Counter(name for unit in group for name in (*unit.renamed, *unit.origins))
        for unit in group:
            unit.renamed = {name.removeprefix(TAG) for name in unit.renamed if uses[name] > 1}
    return groups
