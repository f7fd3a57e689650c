"""The ten standard workloads in PyTorch, each as a function of its name."""

import torch
from torch import nn

from tensorflow_tenon._bench.workloads import CLASSES, VOCABULARY, WORKLOADS
from tools.benchmarks.peers.pytorch_programs import (
    Apply,
    Program,
    Residual,
    integers,
    lstm,
    mlp,
    relu,
    transformer_block,
)


def _program(name: str, model: nn.Module, *shape: int, takes_tokens: bool = False) -> Program:
    batch = WORKLOADS[name].batch
    x = integers(VOCABULARY, batch, *shape) if takes_tokens else torch.rand(batch, *shape)
    return Program(model, x, integers(CLASSES, batch) if name.startswith("train") else None)


def _torchvision(name: str, **options: object) -> nn.Module:
    import torchvision  # It takes seconds, and few workloads need it.

    return torchvision.models.get_model(name, **options)


def _encoder(blocks: int, width: int, heads: int) -> nn.Module:
    return nn.Sequential(
        nn.Embedding(VOCABULARY, width),
        nn.LayerNorm(width),
        *(transformer_block(width, heads) for _ in range(blocks)),
        Apply(lambda x: x.mean(1)),
        nn.Linear(width, CLASSES),
    )


def infer_resnet50() -> Program:
    """As Keras has it: with biases, and with the stride in a block's first convolution."""
    model = _torchvision("resnet50")
    for block, *_ in model.layer2, model.layer3, model.layer4:
        block.conv1.stride, block.conv2.stride = block.conv2.stride, block.conv1.stride
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            layer.bias = nn.Parameter(torch.zeros(layer.out_channels))
    return _program("infer-resnet50", model, 3, 224, 224)


def infer_mobilenetv2() -> Program:
    return _program("infer-mobilenetv2", _torchvision("mobilenet_v2"), 3, 224, 224)


def infer_inceptionv3() -> Program:
    """As Keras has it: with no auxiliary classifier, and no scale in the batch norms."""
    model = _torchvision("inception_v3", aux_logits=False, init_weights=False)
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.weight = None
    return _program("infer-inceptionv3", model, 3, 299, 299)


def infer_bert() -> Program:
    return _program("infer-bert", _encoder(12, 768, 12), 128, takes_tokens=True)


def train_convnet() -> Program:
    model = nn.Sequential()
    for channels in (1, 32), (32, 64):
        model.extend([nn.Conv2d(*channels, 3), relu(), nn.MaxPool2d(2)])
    model.extend([nn.Flatten(), nn.Dropout(0.5), nn.Linear(64 * 5 * 5, CLASSES)])
    return _program("train-convnet", model, 1, 28, 28)


def train_resnet20() -> Program:
    def unit(inputs: int, width: int, taps: int, stride: int) -> nn.Module:
        convolution = nn.Conv2d(inputs, width, taps, stride, taps // 2, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(width))

    model, inputs = nn.Sequential(unit(3, 16, 3, 1), relu()), 16
    for width in [16] * 3 + [32] * 3 + [64] * 3:
        stride = width // inputs
        branch = unit(inputs, width, 3, stride), relu(), unit(width, width, 3, 1)
        shortcut = None if stride == 1 else unit(inputs, width, 1, stride)
        model.extend([Residual(*branch, shortcut=shortcut), relu()])
        inputs = width
    model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, CLASSES)])
    return _program("train-resnet20", model, 3, 32, 32)


def train_mobilenetv2() -> Program:
    model = _torchvision("mobilenet_v2", num_classes=CLASSES, dropout=0.0)
    return _program("train-mobilenetv2", model, 3, 96, 96)


def train_transformer() -> Program:
    return _program("train-transformer", _encoder(2, 128, 4), 128, takes_tokens=True)


def train_lstm() -> Program:
    model = nn.Sequential(nn.Embedding(VOCABULARY, 64), lstm(64, 128), nn.Linear(128, CLASSES))
    return _program("train-lstm", model, 100, takes_tokens=True)


def train_mlp() -> Program:
    return _program("train-mlp", mlp(32, 64, 64, CLASSES), 32)
