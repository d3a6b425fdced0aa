"""Load DistilGPT-2's real weights, continue a sentence, and step through one word's loss.

It needs `pip install ".[gpt2]"`, and downloads 350 MB from huggingface.co the first time.
"""

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import minigrad
from minigrad import nn
from minigrad.nn import functional as F

MODEL = "distilbert/distilgpt2"
WORDS, PLACES, WIDTH, HEADS, BLOCKS = 50257, 1024, 768, 12, 6


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))

    def forward(self, x):
        layers = self.query, self.key, self.value
        heads = [layer(x).view(*x.shape[:2], HEADS, -1).transpose(1, 2) for layer in layers]
        mixed = F.scaled_dot_product_attention(*heads, is_causal=True)
        return self.out(mixed.transpose(1, 2).reshape(x.shape))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.attention = nn.LayerNorm(WIDTH), Attention()
        self.norm2 = nn.LayerNorm(WIDTH)
        self.mlp = nn.MLP([WIDTH, 4 * WIDTH, WIDTH], nn.GELU("tanh"))

    def forward(self, x):
        x = x + self.attention(self.norm1(x))
        return x + self.mlp(self.norm2(x))


class GPT2(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(PLACES, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(BLOCKS))
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WORDS, bias=False)
        self.head.weight = self.words.weight  # One table both reads and scores the words.

    def forward(self, ids):
        """Return a score for each word that could come next."""
        x = self.words(ids) + self.places(minigrad.arange(ids.shape[1], name="positions"))
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x[:, -1]))


def in_our_names(saved):
    """The file has GPT-2's names, and its matrices are transposed, with three of them joined."""
    saved = {key.removeprefix("transformer."): value for key, value in saved.items()}
    state = {"words.weight": saved["wte.weight"], "places.weight": saved["wpe.weight"]}
    layers = {"ln_1": "norm1", "ln_2": "norm2", "attn.c_proj": "attention.out"}
    layers |= {"mlp.c_fc": "mlp.0", "mlp.c_proj": "mlp.2"}
    for part in ("weight", "bias"):
        state[f"norm.{part}"] = saved[f"ln_f.{part}"]
        for i in range(BLOCKS):
            for theirs, ours in layers.items():
                state[f"blocks.{i}.{ours}.{part}"] = saved[f"h.{i}.{theirs}.{part}"].T
            thirds = saved[f"h.{i}.attn.c_attn.{part}"].T.chunk(3)
            for ours, third in zip(["query", "key", "value"], thirds):
                state[f"blocks.{i}.attention.{ours}.{part}"] = third
    return state


def load():
    model = GPT2()
    model.load_state_dict(in_our_names(minigrad.load(hf_hub_download(MODEL, "model.safetensors"))))
    return model


if __name__ == "__main__":
    model = load()
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    ids = tokenizer.encode("The students learned how to train a neural").ids
    with minigrad.no_grad():
        longer = list(ids)
        for _ in range(12):
            longer.append(model(minigrad.tensor([longer])).argmax().item())
    print(tokenizer.decode(longer))

    target = minigrad.tensor(tokenizer.encode(" network").ids)
    loss = F.cross_entropy(model(minigrad.tensor([ids], name="token ids")), target)
    print(f'loss for " network": {loss.item():.4f}')
    print("Wrote", minigrad.walkthrough(loss).save("distilgpt2.html"))
