#!/bin/sh
# encodings.sh PROGRAM CPU ENCODER VECTOR_BYTES
# Holds an encoder against GNU as. The two may choose encodings of different lengths, so it compares their disassembly.
set -eu
tools=$2-linux-gnu
command -v "$tools-as" >/dev/null || exit 77
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT

"$1" "$3" "$4" >"$folder/both.s"
"$tools-as" -o "$folder/both.o" "$folder/both.s"
for side in ours theirs; do
    "$tools-objdump" -d -j ".$side" --no-show-raw-insn "$folder/both.o" |
        sed -n 's/ *<.*//; s/{evex} //; s/  */ /g; s/^ *[0-9a-f]*:\t//p' >"$folder/$side"
done
test "$(wc -l <"$folder/ours")" -gt 10000
diff "$folder/ours" "$folder/theirs"
