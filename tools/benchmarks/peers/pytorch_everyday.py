"""The everyday programs that PyTorch has an equal of, each as a function of its name."""

import torch
from torch import nn
from torch.nn import functional

from tensorflow_tenon._bench.programs import inputs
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


class _CachedBlock(nn.Module):
    """A decoder block that takes one token, and writes its key and value into a cache."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        self.wide = Residual(nn.LayerNorm(width), mlp(width, 4 * width, width, activation=nn.GELU))

    def forward(self, x: torch.Tensor, cache: torch.Tensor) -> torch.Tensor:
        """`cache` is (key or value, batch, head, position, size), and ends at this token."""
        qkv = self.qkv(x).view(3, *cache.shape[1:3], 1, -1)
        cache[..., -1:, :] = qkv[1:]
        mixed = functional.scaled_dot_product_attention(qkv[0], *cache)
        return self.wide(x + self.out(mixed.flatten(1)))


class _Generator(nn.Module):
    """Decodes greedily. As is usual in PyTorch, it attends only to the filled part of its cache."""

    def __init__(self, depth: int, width: int, heads: int, vocabulary: int, tokens: int) -> None:
        super().__init__()
        self.embed, self.logits = nn.Embedding(vocabulary, width), nn.Linear(width, vocabulary)
        self.blocks = nn.ModuleList(_CachedBlock(width) for _ in range(depth))
        self.tokens, self.cache_shape = tokens, (depth, 2, 1, heads, tokens, width // heads)

    def forward(self, token: torch.Tensor) -> torch.Tensor:
        caches = torch.zeros(self.cache_shape)
        for index in range(self.tokens):
            x = self.embed(token)
            for block, cache in zip(self.blocks, caches[..., : index + 1, :], strict=True):
                x = block(x, cache)
            token = self.logits(x).argmax(-1)
        return token


class _Transformer(nn.Module):
    """A causal one predicts each next token. The other masks token 0, and gives one vector."""

    def __init__(
        self, depth: int, width: int, heads: int, vocabulary: int, causal: bool, dropout: float = 0
    ) -> None:
        super().__init__()
        self.embed, self.norm = nn.Embedding(vocabulary, width), nn.LayerNorm(width)
        self.blocks = nn.ModuleList(
            transformer_block(width, heads, dropout, norm_first=True) for _ in range(depth)
        )
        self.logits = nn.Linear(width, vocabulary) if causal else None

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        masks = {"src_key_padding_mask": tokens == 0}
        if self.logits:
            causal = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1])
            masks = {"src_mask": causal, "is_causal": True}
        x = self.embed(tokens)
        for block in self.blocks:
            x = block(x, **masks)
        x = self.norm(x)
        return self.logits(x).flatten(0, 1) if self.logits else x[:, 0]


class _Fields(nn.Module):
    """Looks each column up in a table of its own."""

    def __init__(self, count: int, rows: int, width: int) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(rows, width) for _ in range(count))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return torch.cat([table(ids[:, i]) for i, table in enumerate(self.tables)], 1)


class _Equation(nn.Module):
    """Gives how far a network is from solving the differential equation at each point."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, points: torch.Tensor) -> torch.Tensor:
        points = points.detach().requires_grad_()
        u = self.net(points)[:, 0]
        (first,) = torch.autograd.grad(u.sum(), points, create_graph=True)
        (second,) = torch.autograd.grad(first[:, 0].sum(), points, create_graph=True)
        return first[:, 1] + u * first[:, 0] - 0.01 * second[:, 0]


def _small_convnet(batch: int, in_bfloat16: bool = False) -> Program:
    model = nn.Sequential()
    for channels in (3, 32), (32, 64):
        model.extend([nn.Conv2d(*channels, 3, padding=1), relu(), nn.MaxPool2d(2)])
    model.extend([nn.Flatten(), mlp(64 * 8 * 8, 128, 10)])
    x, y = torch.rand(batch, 3, 32, 32), integers(10, batch)
    return Program(model, x, y, in_bfloat16=in_bfloat16)


def generate_text() -> Program:
    return Program(_Generator(6, 384, 6, 16000, 16), torch.tensor([1]))


def embed_sentences() -> Program:
    tokens = torch.from_numpy(inputs.padded_sentences(8, 64))
    return Program(_Transformer(6, 384, 12, 1000, causal=False), tokens)


def serve_tabular() -> Program:
    model = nn.Sequential()
    for width in 64, 256, 256, 256:
        model.extend([nn.Linear(width, 256), relu(), nn.BatchNorm1d(256)])
    return Program(model.append(nn.Linear(256, 1)), torch.rand(1, 64))


def train_language_model() -> Program:
    model = _Transformer(2, 128, 4, 2000, causal=True, dropout=0.1)
    return Program(model, integers(2000, 8, 256), integers(2000, 8 * 256))


def train_forecaster() -> Program:
    model = nn.Sequential(
        nn.ZeroPad1d((8, 0)),
        nn.Conv1d(14, 32, 5, dilation=2),
        relu(),
        Apply(lambda x: x.transpose(1, 2)),
        nn.GRU(32, 32, batch_first=True),
        Apply(lambda outputs: outputs[0]),
        lstm(32, 32),
        nn.Linear(32, 1),
    )
    return Program(model, torch.rand(32, 14, 120), torch.rand(32, 1), functional.mse_loss)


def train_recommender() -> Program:
    model = nn.Sequential(_Fields(8, 20000, 32), mlp(8 * 32, 256, 64, 10))
    return Program(model, integers(20000, 512, 8), integers(10, 512))


def train_volumes() -> Program:
    model = nn.Sequential()
    for channels in (1, 16), (16, 32):
        model.extend([nn.Conv3d(*channels, 3), relu(), nn.MaxPool3d(2)])
    model.extend([nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(32, 10)])
    return Program(model, torch.rand(4, 1, 24, 24, 24), integers(10, 4))


def train_grouped() -> Program:
    blocks = [
        Residual(
            nn.Conv2d(64, 64, size, padding=size // 2, groups=groups),
            Apply(lambda x: x.permute(0, 2, 3, 1)),
            nn.LayerNorm(64),
            nn.Linear(64, 64),
            Apply(lambda x: x.permute(0, 3, 1, 2)),
        )
        for size, groups in ((3, 8), (7, 64))
    ]
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)
    model = nn.Sequential(nn.Conv2d(3, 64, 2, 2), *blocks, *head)
    return Program(model, torch.rand(4, 3, 32, 32), integers(10, 4))


def train_bfloat16() -> Program:
    return _small_convnet(32, in_bfloat16=True)


def train_jit_compiled() -> Program:
    """Eager, as every program here is."""
    return _small_convnet(64)


def train_physics_float64() -> Program:
    model = _Equation(mlp(2, 48, 48, 48, 48, 1, activation=nn.Tanh)).double()
    points = torch.rand(2000, 2, dtype=torch.float64)
    return Program(model, points, torch.zeros_like(points[:, 0]), functional.mse_loss)


def train_graph_network() -> Program:
    source, target = integers(4000, 2, 40000)

    def with_neighbours(x: torch.Tensor) -> torch.Tensor:
        sums = torch.zeros_like(x).index_add_(0, target, x.index_select(0, source))
        return x + sums / target.bincount(minlength=len(x)).clamp(min=1)[:, None]

    model = nn.Sequential()
    for width in 64, 64, 10:
        model.extend([Apply(with_neighbours), nn.Linear(64, width), relu()])
    return Program(model[:-1], torch.rand(4000, 64), integers(10, 4000))


def train_eagerly() -> Program:
    return _small_convnet(64)
