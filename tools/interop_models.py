"""Models that interop.py moves from PyTorch to Tapegrad, trains in both, and moves back."""

from __future__ import annotations

import copy
from collections.abc import Callable
from pathlib import Path

import safetensors.torch
import torch
from binding import NO_TENSOR, ConvOptions, RecurrentOptions, Tapegrad, dims, expect, options
from torch import nn

TOLERANCE = 1e-5
STEPS, RATE, MOMENTUM, DECAY = 3, 0.02, 0.9, 0.01


def exchange(tg: Tapegrad, path: Path, theirs: nn.Module, x: torch.Tensor, ours: Callable[[int], int]) -> str:
    """Compares the outputs after each move, and the loss at each step. ours gives a model's logits for x."""
    differences = []

    def compare(what: str, result: int, expected: torch.Tensor) -> None:
        expect(tg.to_torch(result).shape == expected.shape, f"the shape of {what} differs")
        differences.append((tg.to_torch(result) - expected).abs().max().item())
        expect(differences[-1] <= TOLERANCE, f"{what} differs by {differences[-1]:.1e}")

    def compare_outputs(what: str, module: nn.Module) -> None:
        tg.model_set_training(model, False)
        compare(what, ours(model), module.eval()(x))
        tg.model_set_training(model, True)

    logits, copied = theirs(x), copy.deepcopy(theirs)  # which moves the running statistics off their start
    labels = torch.randint(logits.shape[-1], logits.shape[:-1])
    model, optimizer = tg.model_new(1), None
    try:
        ours(model)
        torch.save(theirs.state_dict(), path)
        tg.load_state_dict(path, model)
        compare_outputs("the output from PyTorch's weights", theirs)

        variables, count = tg.model_trainable(model), tg.model_trainable_count(model)
        optimizer = tg.sgd_with(variables, count, RATE, MOMENTUM, 0, DECAY, False)
        weights = [p for name, p in theirs.named_parameters() if "bias" not in name]
        biases = [p for name, p in theirs.named_parameters() if "bias" in name]
        if biases:
            tg.optimizer_set_group_by_name(optimizer, model, "*bias*", 2, 0)
        groups = [{"params": weights}, {"params": biases, "lr": 2 * RATE, "weight_decay": 0}]
        sgd = torch.optim.SGD(groups, RATE, MOMENTUM, weight_decay=DECAY)
        for step in range(STEPS + 1):
            expected = nn.functional.cross_entropy(theirs.train()(x).flatten(0, -2), labels.flatten())
            sgd.zero_grad()
            expected.backward()
            sgd.step()
            tg.tape_begin()
            loss = tg.softmax_cross_entropy(ours(model), tg.from_torch(labels))
            tg.minimize(optimizer, loss)
            compare(f"the loss after {step} steps", loss, expected)

        tg.save_state_dict(path, model)
        copied.load_state_dict(safetensors.torch.load_file(path), strict=True)
        compare_outputs("PyTorch's output from our weights", copied)
        compare_outputs("the output after training in each", theirs)
    finally:
        tg.optimizer_free(optimizer)
        tg.model_free(model)
    return f"largest difference {max(differences):.1e}"


class Gpt(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.wte, self.wpe = nn.Embedding(50, 32), nn.Embedding(12, 32)
        block = nn.TransformerEncoderLayer(32, 4, 128, 0, "gelu", batch_first=True, norm_first=True)
        self.blocks = nn.ModuleList(copy.deepcopy(block) for _ in range(2))
        self.ln_f, self.head = nn.LayerNorm(32), nn.Linear(32, 50)
        self.head.weight = nn.init.normal_(self.wte.weight, std=0.1)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        x = self.wte(tokens) + self.wpe(torch.arange(12))
        for block in self.blocks:
            x = block(x, nn.Transformer.generate_square_subsequent_mask(12))
        return self.head(self.ln_f(x))


def gpt(tg: Tapegrad, path: Path) -> str:
    tokens = torch.randint(50, (4, 12))

    def logits_of(model: int) -> int:
        x = tg.nn_embedding(model, "wte", tg.from_torch(tokens), 50, 32)
        x = tg.add(x, tg.nn_embedding(model, "wpe", tg.from_torch(torch.arange(12)), 12, 32))
        for block in ("blocks.0", "blocks.1"):
            h = tg.nn_layer_norm(model, f"{block}.norm1", x)
            x = tg.add(x, tg.nn_self_attention(model, f"{block}.self_attn", h, 4, True))
            h = tg.nn_layer_norm(model, f"{block}.norm2", x)
            h = tg.nn_dense(model, f"{block}.linear1", h, 128, "gelu_erf")
            x = tg.add(x, tg.nn_dense(model, f"{block}.linear2", h, 32, "identity"))
        tg.model_tie(model, "head.weight", "wte.weight")
        return int(tg.nn_dense(model, "head", tg.nn_layer_norm(model, "ln_f", x), 50, "identity"))

    return exchange(tg, path, Gpt(), tokens, logits_of)


class Resnet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem, self.bn1 = nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8)
        self.depthwise, self.bn2 = nn.Conv2d(8, 8, 3, 2, 1, groups=8, bias=False), nn.BatchNorm2d(8)
        self.up, self.fc = nn.ConvTranspose2d(8, 8, 4, 2, 1), nn.Linear(8 * 6 * 8, 10)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        x = self.bn1(self.stem(images)).relu()
        x = x + self.up(self.bn2(self.depthwise(x)).relu())
        return self.fc(x.flatten(1))


def resnet(tg: Tapegrad, path: Path) -> str:
    images = torch.randn(8, 3, 12, 16)
    depthwise = options(ConvOptions, no_bias=True, groups=8, strides=dims(2), padding=dims(1))

    def logits_of(model: int) -> int:
        x = tg.nn_conv(model, "stem", tg.from_torch(images.movedim(1, -1)), 8, 3, 2, 1)
        x = tg.relu(tg.nn_batch_norm(model, "bn1", x))
        h = tg.nn_conv_with(model, "depthwise", x, 8, dims(3), depthwise)
        h = tg.relu(tg.nn_batch_norm(model, "bn2", h))
        x = tg.add(x, tg.nn_conv_transpose(model, "up", h, 8, 4, 2, 1))
        return int(tg.nn_dense(model, "fc", tg.nn_flatten(x), 10, "identity"))

    return exchange(tg, path, Resnet(), images, logits_of)


class Tagger(nn.Module):
    def __init__(self, lengths: torch.Tensor) -> None:
        super().__init__()
        self.lengths = lengths
        self.lstm, self.out = nn.LSTM(6, 20, 2, bidirectional=True, batch_first=True), nn.Linear(40, 5)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        packed = nn.utils.rnn.pack_padded_sequence(x, self.lengths, batch_first=True, enforce_sorted=False)
        return self.out(nn.utils.rnn.pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0])


def lstm(tg: Tapegrad, path: Path) -> str:
    steps, lengths = torch.randn(4, 9, 6), torch.tensor([5, 9, 1, 7])
    stacked = options(RecurrentOptions, layers=2, bidirectional=True)

    def logits_of(model: int) -> int:
        x, ends = tg.from_torch(steps), tg.from_torch(lengths)
        x = tg.nn_lstm_with(model, "lstm", x, 20, NO_TENSOR, NO_TENSOR, ends, None, None, stacked)
        return int(tg.nn_dense(model, "out", x, 5, "identity"))

    return exchange(tg, path, Tagger(lengths), steps, logits_of)
