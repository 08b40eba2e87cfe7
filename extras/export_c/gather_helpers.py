#!/usr/bin/env python3
"""gather_helpers.py OUTPUT SOURCE...

Collects the functions that exported code may call: those of the first source, and the library's own formulas
and rules from the others, rewritten from vectors of `real` to one float or one double in C99. Where two sources
define a name, the earlier one counts. The output lists the bytes of each helper's name, needs and text, each
closed by 0. A helper with no text is the one before it, with double for float and _f64 for _f32.
"""
import math
import re
import sys
from dataclasses import dataclass
from pathlib import Path

RULES = r"sgd|adam|adamax|rmsprop|adadelta"
# What the exporter calls by name, beside all of the first source. Whatever these need comes with them.
WANTED = re.compile(rf"\w+_at|\w+_of_integer|adjust_\w+|whole_(power|floor_div|mod)|saturated_\w+|{RULES}"
                    r"|update|tgi_(learning_rate|number_below)|polygamma_of_order"
                    r"|v_(chain|chain_div|maximum|minimum|sign|logaddexp)")
CONSTANTS = {"M_PI": math.pi, "M_LN2": math.log(2), "M_LOG2E": 1 / math.log(2), "M_SQRT2": math.sqrt(2),
             "M_SQRT1_2": math.sqrt(0.5), "M_2_SQRTPI": 2 / math.sqrt(math.pi)}
COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.S)


@dataclass
class Helper:
    name: str
    mention: str  # a pattern for its uses, whose last group is the name
    texts: dict[int, str]  # by precision


def without_conditions(source: str, precision: int) -> str:
    """As the preprocessor would leave it for a target that defines nothing."""
    lines: list[str] = []
    branches: list[tuple[bool, bool]] = []  # whether this one is taken, and whether any has been
    for line in source.splitlines():
        directive, condition = (line + " ").split(" ", 1)
        holds = directive in ("#ifndef", "#else") or condition.strip() == f"PRECISION == {precision}"
        if directive in ("#if", "#ifdef", "#ifndef"):
            branches.append((holds, holds))
        elif directive in ("#elif", "#else"):
            branches[-1] = (holds and not branches[-1][1], holds or branches[-1][1])
        elif directive == "#endif":
            branches.pop()
        elif directive not in ("#include", "#pragma") and all(is_taken for is_taken, _ in branches):
            lines.append(line)
    return "\n".join(lines) + "\n"


def for_scalars(text: str, precision: int) -> str:
    is_32 = precision == 32
    for pattern, replacement in [
        (r" *// NOLINT.*|^ *if \(FAVOURS_SPEED &&[^;]*;\n", ""),
        (r"^AT\((\w+)\)", r"ALWAYS_INLINE struct point \1_at(vreal x, UNUSED struct parameters p)"),
        (r"^OF_INTEGER\((\w+)\)",
         r"static inline int64_t \1_of_integer(int64_t x, UNUSED const double *parameters)"),
        (rf"^ALWAYS_INLINE(?= vreal ({RULES})\()", "static inline"),  # they are called through a pointer
        (r"^(?=\w+ tgi_)", "static "),
        (r"BY_PRECISION\(([^,]+), ([^)]+)\)", r"\1" if is_32 else r"\2"),
        (r"LIBM\((\w+)\)", r"\1f" if is_32 else r"\1"),
        (r"\bpow(?=\([^;]*, (step|\(double\)decays)\))", "counted_power"),
        (r"v_each\((\w+), ", r"\1("),
        (r"\(vreal\)\(", "v_from_bits("),
        (r"\(vbits\)(\w+)", r"v_bits(\1)"),
        (r"\bv_(splat|broadcast)\(", "(real)("),
        (r"\bv?real\b", "float" if is_32 else "double"),
        (r"\b(vbits|real_bits)\b", f"uint{precision}_t"),
        (r"\bvmask\b", "int"),
        (r"(?<!#define )\bLANES\b", "1"),
        (r"\bHAS_FAST_FMA\b", "HAS_FAST_FMAF" if is_32 else "HAS_FAST_FMA"),
        (r"\bM_\w+", lambda name: repr(CONSTANTS.get(name[0], name[0]))),
    ]:
        text = re.sub(pattern, replacement, text, flags=re.M)  # type: ignore[call-overload]
    return text


def without_unused(text: str) -> str:
    for name in re.findall(r"UNUSED [\w *]*?(\w+)[,)]", text):
        if not re.search(rf"\b{name}\b", COMMENT.sub("", text).split("{", 1)[-1]):
            text = re.sub(r"(\)\s+\{)(\s+)", rf"\1\2(void){name};\2", text, count=1)
    return text.replace("UNUSED ", "")


def name_and_mention(text: str) -> tuple[str, str] | None:
    code = COMMENT.sub("", text).strip()
    if found := re.match(r"enum (\w+ )?\{(.*)\}", code, re.S):
        names = re.findall(r"(?:^|,)\s*(\w+)", found[2])
        return names[0], rf"\b({'|'.join(names)})\b|\benum {found[1] or names[0]}"
    if found := re.match(r"struct (\w+) \{", code):
        return found[1], rf"(?<=struct )({found[1]})\b"
    if found := re.match(r"#define (\w+)", code) or re.match(r"typedef \w+ (\w+)\(", code):
        return found[1], rf"\b({found[1]})\b"
    if found := re.match(r"(?:static|ALWAYS_INLINE) [\w *]*?(\w+)\([^;]*\{", code):
        return found[1], rf"(?<![\w.>])({found[1]})(?=\()"
    return None


def read_helpers(path: str) -> dict[str, Helper]:
    """Formatting puts the start of each definition, and nothing else but its braces, in the first column."""
    helpers: dict[str, Helper] = {}
    for precision in (32, 64):
        source = for_scalars(without_conditions(Path(path).read_text(), precision), precision)
        for text in re.findall(r"^(?:/\*(?:(?!\*/)[\s\S])*\*/\n)?[\w#].*\n(?:\n*[ {}].*\n)*", source, re.M):
            if named := name_and_mention(text):
                helper = helpers.setdefault(named[0], Helper(*named, {}))
                helper.texts.setdefault(precision, without_unused(text))
    return helpers


def main(output: str, *paths: str) -> None:
    helpers = read_helpers(paths[0])
    wanted = list(helpers)
    for path in paths[1:]:
        helpers = {**read_helpers(path), **helpers}
    helpers.pop("ALWAYS_INLINE", None)  # each exported file starts with its own
    wanted += sorted(name for name in helpers if WANTED.fullmatch(name))

    needs: dict[str, dict[int, list[str]]] = {}
    is_generic: dict[str, bool] = {}

    def visit(name: str) -> None:
        codes = {precision: COMMENT.sub("", text) for precision, text in helpers[name].texts.items()}
        needs[name] = {precision: [other.name for other in helpers.values()
                                   if other.name != name and re.search(other.mention, code)]
                       for precision, code in codes.items()}
        others = [other for names in needs[name].values() for other in names]
        for other in others:
            if other not in needs:
                visit(other)
        is_generic[name] = codes.get(32) != codes.get(64) or any(is_generic[other] for other in others)

    for name in wanted:
        if name not in needs:
            visit(name)

    entries: list[str] = []
    for name in needs:
        for precision in helpers[name].texts if is_generic[name] else [32]:
            text, names = helpers[name].texts[precision], [name, *needs[name][precision]]
            for generic in filter(is_generic.get, names):
                text = re.sub(helpers[generic].mention, rf"\1_f{precision}", text)
            names = [f"{each}_f{precision}" if is_generic[each] else each for each in names]
            entry = [names[0], " ".join(names[1:]), text]
            widened = [part.replace("_f32", "_f64").replace("float", "double") for part in entries[-3:]]
            entries += [names[0], "", ""] if entry == widened else entry
    lines = "".join(",".join(map(str, entry.encode() + b"\0")) + ", \\\n" for entry in entries)
    Path(output).write_text(f"#define HELPER_COUNT {len(entries) // 3}\n#define HELPER_BYTES \\\n{lines}0\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
