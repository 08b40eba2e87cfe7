# shellcheck shell=bash
# What needs ONNX Runtime. $ONNX_PYTHON, or else $PYTHON, must have onnx, onnxruntime, onnxscript and torchvision.

# run_with_onnx_runtime SCRIPT TARGET...
run_with_onnx_runtime() {
    local python=${ONNX_PYTHON:-${PYTHON:-python3}}
    if ! "$python" -c 'import onnxruntime' 2>/dev/null; then
        say "leaving ONNX out, since $python lacks onnxruntime; set ONNX_PYTHON"
        return
    fi
    build release "${@:2}"
    "$python" -B -W ignore "tools/onnx/$1" build
}

interop_onnx() { run_with_onnx_runtime agreement.py extras/onnx/{save_steps,fine_tune}; }

bench_onnx() { run_with_onnx_runtime speed.py extras/onnx/time_model; }
