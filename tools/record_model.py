"""Records a PyTorch model with every kind of layer, and what each gives, for tests/extras/files/state_dicts.c.

Usage: python tools/record_model.py tests/extras/files/every_layer.pt
"""

import sys

import torch
from torch import nn


def main(path: str) -> None:
    torch.manual_seed(0)
    on_images = {
        "conv1d": nn.Conv1d(4, 3, 2, stride=2, padding=1),
        "conv2d": nn.Conv2d(4, 6, (2, 3), padding=(0, 1), dilation=(2, 1), groups=2),
        "conv3d": nn.Conv3d(4, 2, 2, bias=False),
        "depthwise": nn.Conv2d(4, 8, 3, padding="same", groups=4),
        "transposed": nn.ConvTranspose2d(4, 6, 3, stride=2, padding=1, output_padding=1, groups=2),
        "transposed1d": nn.ConvTranspose1d(4, 3, 4, stride=2, padding=1),
        "batch_norm": nn.BatchNorm2d(4),
        "group_norm": nn.GroupNorm(2, 4),
    }
    on_steps = {
        "dense": nn.Linear(4, 3),
        "layer_norm": nn.LayerNorm(4),
        "rms_norm": nn.RMSNorm(4),
        "self": nn.MultiheadAttention(4, 2, batch_first=True),
        "cross": nn.MultiheadAttention(4, 2, batch_first=True),
        "narrow": nn.MultiheadAttention(4, 2, kdim=3, vdim=3, batch_first=True),
        "lstm": nn.LSTM(4, 3, 2, bidirectional=True, batch_first=True),
        "gru": nn.GRU(4, 3, 2, bidirectional=True, batch_first=True),
    }
    model = nn.ModuleDict({**on_images, **on_steps, "flat": nn.Linear(48, 2), "embedding": nn.Embedding(5, 4)})
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            tensor.uniform_(0.5 if name.endswith("running_var") else -1, 1)
    model.eval()

    x = torch.randn(2, 3, 4, 4)  # with its channels last
    steps, image, states = x[:, 0], x.movedim(-1, 1), torch.randn(2, 4, 2, 3)
    inputs = {"conv1d": steps, "transposed1d": steps, "conv3d": x.reshape(2, 3, 2, 2, 4)}
    y = {name: layer(inputs.get(name, x).movedim(-1, 1)).movedim(1, -1) for name, layer in on_images.items()}
    y |= {name: model[name](steps) for name in ("dense", "layer_norm", "rms_norm")}
    y["flat"] = model["flat"](image.flatten(1))
    y["embedding"] = model["embedding"](torch.tensor([4, 0, 2]))
    y["self"] = model["self"](steps, steps, steps, attn_mask=torch.ones(4, 4, dtype=torch.bool).triu(1))[0]
    y["cross"] = model["cross"](steps, x[:, :, 1], x[:, :, 1])[0]
    y["narrow"] = model["narrow"](steps, y["dense"], y["dense"])[0]
    y["lstm"], (y["lstm_h"], y["lstm_c"]) = model["lstm"](steps, (states[0], states[1]))
    y["gru"], y["gru_h"] = model["gru"](steps, states[0])
    torch.save({"model": model.state_dict(), "x": x, "states": states, "y": y}, path)


if __name__ == "__main__":
    with torch.no_grad():
        main(sys.argv[1])
