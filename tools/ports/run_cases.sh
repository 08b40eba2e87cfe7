#!/usr/bin/env bash
# run_cases.sh NAME COMMAND...
# Runs one test program of the stand-in for Check. It prints each failure, and then how many cases passed, were
# skipped for lack of a package or a call, and failed. Check gives each case a process of its own, so one that fails here
# after others gets one too.
set -uo pipefail

first=0 skipped=0 failed=0
while :; do
    output=$(TEST_PROGRAM=$1 FIRST_CASE=$first "${@:2}" 2>&1 | tr -d '\r')
    status=$?
    last=$(sed -nE 's/^(case|end) ([0-9]+).*/\2/p' <<<"$output" | tail -n 1)
    [[ $status != 0 || $output != *$'\n'"end $last" ]] || break
    if [[ -z $last || $output == *$'\n'"end $last"* ]]; then
        echo "$1: status $status outside its cases: $(tail -n 5 <<<"$output")"
        failed=$((failed + 1)) last=$((failed + skipped))
        break
    elif ((status == 77)); then
        skipped=$((skipped + 1)) first=$((last + 1))
    elif ((last > first)); then
        first=$last
    else
        echo "$1: status $status in $(sed -n "/^case $last /,\$p" <<<"$output" | head -n 8)"
        failed=$((failed + 1)) first=$((last + 1))
    fi
done
echo "count $((last - skipped - failed)) $skipped $failed"
