"""Counts the cases in Meson's JSON test logs, where Meson itself counts only programs."""

import json
import sys


def main(logs: list[str]) -> int:
    passed = failed = 0
    for log in logs:
        with open(log, encoding="utf-8") as records:
            programs = [json.loads(record) for record in records]
        for program in programs:
            if program["result"] == "SKIP":
                continue
            lines = program.get("stdout", "").splitlines()
            passes = sum(line.startswith("ok ") for line in lines)
            failures = [line for line in lines if line.startswith("not ok ")]
            # A program that crashed between cases, or that prints no TAP, counts as one case.
            if program["result"] == "OK":
                passes = max(passes, 1)
            elif not failures:
                failures = [f"{program['result']}, exit status {program['returncode']}"]
            for failure in failures:
                print(f"{program['name']}: {failure}")
            passed += passes
            failed += len(failures)
    print(f"{passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
