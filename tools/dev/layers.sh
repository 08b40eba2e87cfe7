# shellcheck shell=bash
# Includes point one way: a file may include from its own folder, and from those before it here.

LAYERS=(
    include
    runtime/{platform,os,memory,tensors,op}
    ops/simd ops ops/{elements,shapes,elementwise,reductions,indexing,activations,activations/formulas,softmax,matmul}
    ops/{linear_algebra,fourier,images,random,normalization,attention,recurrent,losses}
    grad
    program/{trace,tracing,passes,loops,native,replay,control,transforms,formula} program
    nn
    train/{data,optimizers}
    solvers
    extras/report
    extras/files/{streams,npy,idx,csv,torch,safetensors,dlpack} extras/files extras/files/checkpoints
    extras/export_c/embedded extras/export_c
    extras/mpi
    extras/onnx/{file,operators,graph,save} extras/onnx extras/onnx/command
)

# lint_layers FILE...
# Tests, tools and benchmarks may include anything, and examples only the public headers.
lint_layers() {
    awk -v layers="${LAYERS[*]}" '
        function folder_of(path) { return path ~ /^include\// ? "include" : sub(/\/[^\/]*$/, "", path) ? path : "" }
        function complain(text) { print FILENAME ":" FNR ": " text; has_failed = 1 }
        BEGIN { for (i = split(layers, names); i > 0; i--) rank[names[i]] = i; rank["examples"] = 0 }
        BEGIN { rank["runtime/os"] = rank["runtime/platform"] }
        FILENAME ~ /^(tests|tools|bench|packaging)\// { nextfile }
        FNR == 1 && !((own = folder_of(FILENAME)) in rank) { complain("its folder is not in LAYERS"); nextfile }
        /^ *# *include *"/ {
            split($0, quoted, "\"")
            if (own == "include" && quoted[2] ~ /^(tapegrad\/)?[a-z_]+\.h$/) next
            other = folder_of(quoted[2])
            if (!(other in rank) || rank[other] > rank[own]) complain(own "/ may not include " quoted[2])
        }
        END { exit has_failed }' "$@" >&2
}
