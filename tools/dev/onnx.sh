# shellcheck shell=bash
# What needs ONNX Runtime. $ONNX_PYTHON, or else $PYTHON, must have onnx, onnxruntime, onnxscript and torchvision.

onnx_python() { "${ONNX_PYTHON:-${PYTHON:-python3}}" -B -W ignore "$@"; }

has_onnx_runtime() { onnx_python -c 'import onnxruntime' 2>/dev/null; }

# run_with_onnx_runtime SCRIPT TARGET...
run_with_onnx_runtime() {
    has_onnx_runtime || die "set ONNX_PYTHON to a Python that has onnx, onnxruntime, onnxscript and torchvision"
    build release "${@:2}"
    onnx_python "tools/onnx/$1" build
}

interop_onnx() {
    run_with_onnx_runtime agreement.py extras/onnx/fine_tune tests/extras/onnx/{loops,saving,sweep}_in_onnx_runtime
    command -v npm >/dev/null || need npm
    run_with_onnx_runtime public_models.py extras/onnx/{try_model,tapegrad-onnx}
}

bench_onnx() {
    command -v npm >/dev/null || need npm
    run_with_onnx_runtime speed.py extras/onnx/time_model
}

interop_casadi() {
    local python=${CASADI_PYTHON:-${PYTHON:-python3}}
    "$python" -c 'import casadi' 2>/dev/null || die "set CASADI_PYTHON to a Python that has conda-forge's casadi"
    build release extras/onnx/tapegrad-onnx
    "$python" -B tools/onnx/in_casadi.py build
}
