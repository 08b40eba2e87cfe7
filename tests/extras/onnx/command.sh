#!/usr/bin/env bash
# Runs tapegrad-onnx, and then the C that it writes.
#
# usage: command.sh TAPEGRAD_ONNX ENCODER COMPILER...
set -euo pipefail
command=$(realpath "$1")
read -ra encoder <<<"$2"
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

# write_model OPERATOR
write_model() {
    "${encoder[@]}" >model.onnx <<END
opset_import { version: 18 }
graph {
    input { name: 'x' type { tensor_type { elem_type: 1 shape { dim: [{ dim_param: 'batch' }, { dim_value: 2 }] } } } }
    initializer { name: 'w' data_type: 1 dims: [2, 1] float_data: [10, -1] }
    node { op_type: 'MatMul' input: ['x', 'w'] output: 'z' }
    node { op_type: '$1' name: 'last' input: 'z' output: 'y' }
    output { name: 'y' type { tensor_type { elem_type: 1 } } }
}
END
}

# fails_with TEXT ARGUMENT...
fails_with() {
    if "$command" "${@:2}" >printed 2>&1; then return 1; fi
    grep -F "$1" printed
}

write_model Relu
"$command" model.onnx | sed -n 1,4p | tr -s ' ' |
    diff - <(printf "input 'x': float32[?, 2]\noutput 'y': float32[...]\nweights:\nw float32 [2, 1] 2\n")
mkdir out
"$command" model.onnx out/net 2x2
cat >main.c <<'END'
#include "out/net.h"

int main(void)
{
    static net_state state;
    float y[2];
    net_init(&state);
    return net_run(&state, (const float[]){3, 4, 0, 5}, y) || y[0] != 26 || y[1] != 0;
}
END
"${@:3}" -std=c99 main.c out/net.c -lm -o main
./main
"$command" model.onnx one
test -s one.c
grep -F 'net_run(net_state *state, const float *x, float *y)' out/net.h
"$command" --weights-file model.onnx out/net --jacobian
test -s out/net.weights -a ! -e out/net_casadi.c

# y = tanh(10 a - b) has the slopes (1 - y^2) w, and the curvatures -2 y (1 - y^2) w w'.
write_model Tanh
"$command" model.onnx out/net --hessian
cat >main.c <<'END'
#include <math.h>

#include "out/net.h"

int main(void)
{
    static net_state state;
    const float x[] = {0.25F, 2}, w[] = {10, -1}, y = tanhf(0.5F);
    float slopes[net_jacobian_y_by_x_size], curvatures[net_hessian_y_by_x_by_x_size];
    net_init(&state);
    int is_wrong = net_jacobian(&state, x, slopes) || net_hessian(&state, x, curvatures);
    for (int i = 0; i < 4; i++)
        is_wrong |= !(fabsf(slopes[i / 2] - (1 - y * y) * w[i / 2]) < 1e-5F) ||
                    !(fabsf(curvatures[i] + 2 * y * (1 - y * y) * w[i / 2] * w[i % 2]) < 1e-4F);
    return is_wrong;
}
END
"${@:3}" -std=c99 main.c out/net.c out/net_casadi.c -lm -o main
./main
fails_with "must not be 'int'" model.onnx out/int --jacobian

# The Jacobian is a loop that takes what the norm's kernel has kept. With two elements the norm is their sign, up to
# an epsilon: (d, -d) / sqrt(d^2 + 1) for half their difference d, whose slope at d = 0 is 1.
"${encoder[@]}" >norm.onnx <<END
opset_import { version: 18 }
graph {
    input { name: 'x' type { tensor_type { elem_type: 1 shape { dim: [{ dim_value: 1 }, { dim_value: 2 }] } } } }
    initializer { name: 'w' data_type: 1 dims: 2 float_data: [1, 1] }
    node { op_type: 'LayerNormalization' input: ['x', 'w'] output: 'y' attribute { name: 'epsilon' type: FLOAT f: 1 } }
    output { name: 'y' type { tensor_type { elem_type: 1 } } }
}
END
"$command" norm.onnx out/net --hessian
cat >main.c <<'END'
#include "out/net.h"

int main(void)
{
    static net_state state;
    float slopes[4];
    net_init(&state);
    return net_jacobian(&state, (const float[]){3, 3}, slopes) || slopes[0] != 0.5F || slopes[1] != -0.5F;
}
END
"${@:3}" -std=c99 main.c out/net.c -lm -o main
./main
write_model Identity
"$command" model.onnx out/net --hessian

fails_with "usage:" model.onnx net --hessians
fails_with "usage:" model.onnx --jacobian
fails_with "must be float32[?, 2]" model.onnx net 2x3
fails_with "'2y2' is no shape" model.onnx net 2y2
fails_with "2 shapes for 1 inputs" model.onnx net 2x2 2x2
fails_with "has no input 'z'" model.onnx net z=1
fails_with "'one' is no number" model.onnx net x=one
fails_with "must be float32[?, 2], but is float32[1, 1]" model.onnx net x=1
fails_with "cannot open absent.onnx" absent.onnx net
fails_with "usage:"
write_model Det
fails_with "unsupported: the operator Det (node 'last')" model.onnx

"${encoder[@]}" >model.onnx <<END
opset_import { version: 18 }
graph {
    input { name: 'n' type { tensor_type { elem_type: 7 shape { dim { dim_value: 1 } } } } }
    input { name: 'x' type { tensor_type { elem_type: 1 } } }
    node { op_type: 'Tile' name: 'repeat' input: ['x', 'n'] output: 'y' }
    output { name: 'y' }
}
END
fails_with "node 'repeat' (Tile)" model.onnx net 1 2
"$command" model.onnx net n=3 2
grep -E 'y +float32\[6\]' net.h
