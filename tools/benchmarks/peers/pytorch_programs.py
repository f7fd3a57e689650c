"""How a PyTorch network is trained or run, and the layers that both suites use."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torch.utils import flop_counter

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}  # By the input's rank.


@dataclasses.dataclass
class Program:
    """A network with its batch. It is trained with Adam if it has labels, and else only run."""

    model: nn.Module
    x: torch.Tensor
    y: torch.Tensor | None = None
    loss: Callable[..., torch.Tensor] = functional.cross_entropy
    in_bfloat16: bool = False

    def layouts(self) -> dict[str, torch.memory_format | None]:
        """Returns those that are worth trying."""
        last = _CHANNELS_LAST.get(self.x.dim())
        return {"default": None} | ({"channels_last": last} if last else {})

    def step(self, layout: torch.memory_format | None) -> Callable[[], object]:
        """Returns a step that has weights of its own."""
        model, x = copy.deepcopy(self.model), self.x
        if layout:
            model, x = model.to(memory_format=layout), x.to(memory_format=layout)
        return _predicting(model, x) if self.y is None else self._training(model, x)

    def _training(self, model: nn.Module, x: torch.Tensor) -> Callable[[], float]:
        # On a CPU, the fused form is the fastest, though not the default.
        optimizer = torch.optim.Adam(model.parameters(), eps=1e-7, fused=True)

        def step() -> float:
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.bfloat16, enabled=self.in_bfloat16):
                loss = self.loss(model(x), self.y)
            loss.backward()
            optimizer.step()
            return loss.item()

        return step

    def weights(self) -> int:
        return sum(weight.numel() for weight in self.model.parameters() if weight.requires_grad)

    def operations(self) -> int:
        """Of matmuls and convolutions, counted as `tenon bench` counts them."""
        # On the CPU, attention and the LSTM are fused kernels that the counter does not know.
        model, x = copy.deepcopy(self.model).to("meta"), self.x.to("meta")
        with flop_counter.FlopCounterMode(display=False) as counter:
            model(x)
        return counter.get_total_flops() * (1 if self.y is None else 3)


def _predicting(model: nn.Module, x: torch.Tensor) -> Callable[[], object]:
    # Untrained batch norms would shrink the activations to nothing.
    if norms := [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]:
        for norm in norms:
            norm.momentum = 1.0
        with torch.no_grad():
            model(x)
    model.eval()

    def step() -> object:
        with torch.inference_mode():
            return model(x)

    return step


class Apply(nn.Module):
    """A function with no weights, as a layer."""

    def __init__(self, function: Callable[[Any], torch.Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Any) -> torch.Tensor:
        return self.function(x)


class Residual(nn.Module):
    def __init__(self, *branch: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.branch, self.shortcut = nn.Sequential(*branch), shortcut or nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.shortcut(x) + self.branch(x)


def relu() -> nn.Module:
    return nn.ReLU(inplace=True)


def mlp(*widths: int, activation: Callable[[], nn.Module] = relu) -> nn.Sequential:
    """The first width is the input's, and the last layer has no activation."""
    pairs = zip(widths, widths[1:], strict=False)
    return nn.Sequential(
        *[part for pair in pairs for part in (nn.Linear(*pair), activation())][:-1]
    )


def lstm(inputs: int, width: int) -> nn.Module:
    """Gives the last output. Keras's LSTM has one bias, so PyTorch's second is not trained."""
    layer = nn.LSTM(inputs, width, batch_first=True)
    layer.bias_hh_l0.requires_grad_(False).zero_()
    return nn.Sequential(layer, Apply(lambda outputs: outputs[0][:, -1]))


def transformer_block(width: int, heads: int, dropout: float = 0.0, **options: Any) -> nn.Module:
    block = nn.TransformerEncoderLayer(
        width, heads, 4 * width, dropout, "gelu", batch_first=True, **options
    )
    # The Keras models have dropout only on the attention weights and after the last matmul.
    block.dropout = block.dropout1 = nn.Identity()
    return block


def integers(high: int, *shape: int) -> torch.Tensor:
    return torch.randint(1, high, shape)
