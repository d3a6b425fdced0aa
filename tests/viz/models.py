"""Small models with the structure of large ones."""

import minigrad as mg
from minigrad import nn
from minigrad.nn import functional as F


class Attention(nn.Module):
    def __init__(self):
        self.query, self.key, self.value = (nn.Linear(8, 8) for _ in range(3))

    def forward(self, x):
        layers = self.query, self.key, self.value
        heads = [layer(x).view(1, -1, 2, 4).transpose(1, 2) for layer in layers]
        mixed = F.scaled_dot_product_attention(*heads, is_causal=True)
        return mixed.transpose(1, 2).reshape(x.shape)


class Block(nn.Module):
    def __init__(self):
        self.norm, self.attention = nn.LayerNorm(8), Attention()
        self.mlp = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8))

    def forward(self, x):
        x = x + self.attention(self.norm(x))
        return x + self.mlp(x)


class Transformer(nn.Module):
    def __init__(self, depth=4):
        self.words, self.head = nn.Embedding(20, 8), nn.Linear(8, 20, bias=False)
        self.blocks = nn.Sequential(*(Block() for _ in range(depth)))
        self.head.weight = self.words.weight

    def forward(self, ids):
        return self.head(self.blocks(self.words(ids))[:, -1])

    def loss(self):
        return F.cross_entropy(self(mg.tensor([[3, 1, 4, 1, 5]], name="ids")), mg.tensor([9]))


class Residual(nn.Module):
    def __init__(self):
        self.conv, self.norm = nn.Conv2d(2, 2, 3, padding=1), nn.BatchNorm2d(2)
        self.relu = nn.ReLU()

    def forward(self, x):
        return self.relu(self.relu(self.norm(self.conv(x))) + x)
