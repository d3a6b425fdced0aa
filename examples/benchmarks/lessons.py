"""Six models of a first course. Each builder takes minigrad or torch, and returns one Adam step."""

import numpy as np

RNG = np.random.default_rng


def same_start(lib, model):
    """Give a model weights that depend on neither library's random numbers."""
    rng = RNG(0)
    for p in model.parameters():
        if p.ndim > 1:
            values = rng.uniform(-1, 1, tuple(p.shape)) / np.sqrt(p[0].numel())
            p.data = lib.tensor(values.astype("float32"))
        elif p.std() > 0:  # a bias, and not a norm's scale or shift
            p.data = lib.zeros(len(p))


def trainer(lib, model, batches):
    same_start(lib, model)
    optimizer = lib.optim.Adam(model.parameters())

    def run():
        for x, y in batches:
            optimizer.zero_grad()
            scores = model(x)
            if scores.ndim > 2:
                scores, y = scores.reshape(-1, scores.shape[-1]), y.reshape(-1)
            loss = lib.nn.functional.cross_entropy(scores, y)
            loss.backward()
            optimizer.step()
        return loss.item()

    return run


def floats(lib, *shape):
    return lib.tensor(RNG(1).random(shape, "float32"))


def integers(lib, stop, *shape):
    return lib.tensor(RNG(shape).integers(stop, size=shape))


def mnist_mlp(lib):
    nn = lib.nn
    model = nn.Sequential(
        nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10)
    )
    return trainer(lib, model, [(floats(lib, 128, 784), integers(lib, 10, 128))])


def embedding_mlp(lib):
    nn = lib.nn
    model = nn.Sequential(
        nn.Embedding(27, 10), nn.Flatten(), nn.Linear(30, 200), nn.BatchNorm1d(200), nn.Tanh(),
        nn.Linear(200, 27),
    )  # fmt: skip
    return trainer(lib, model, [(integers(lib, 27, 32, 3), integers(lib, 27, 32))])


def dataset_epoch(lib):
    x, y = floats(lib, 640, 20), integers(lib, 3, 640)

    class Rows(lib.utils.data.Dataset):
        def __len__(self):
            return len(x)

        def __getitem__(self, i):
            return x[i], y[i]

    model = lib.nn.Sequential(lib.nn.Linear(20, 32), lib.nn.ReLU(), lib.nn.Linear(32, 3))
    return trainer(lib, model, lib.utils.data.DataLoader(Rows(), 32))


def lenet(lib):
    nn = lib.nn
    model = nn.Sequential(
        nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(),
        nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10),
    )  # fmt: skip
    return trainer(lib, model, [(floats(lib, 64, 1, 28, 28), integers(lib, 10, 64))])


def character_lstm(lib):
    nn = lib.nn

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.head = nn.Embedding(65, 32), nn.Linear(128, 65)
            self.lstm = nn.LSTM(32, 128, batch_first=True)

        def forward(self, x):
            return self.head(self.lstm(self.embed(x))[0])

    text = integers(lib, 65, 32, 51)
    return trainer(lib, Model(), [(text[:, :-1], text[:, 1:])])


def tiny_gpt(lib):
    nn, width, heads, steps = lib.nn, 64, 4, 32

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
            self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
            self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
            self.register_buffer("mask", lib.ones(steps, steps).tril())

        def forward(self, x):
            parts = self.qkv(self.norm1(x)).split(width, dim=2)
            q, k, v = (part.view(len(x), steps, heads, -1).transpose(1, 2) for part in parts)
            scores = q @ k.transpose(-2, -1) / (width // heads) ** 0.5
            weights = scores.masked_fill(self.mask == 0, float("-inf")).softmax(-1)
            x = x + self.out((weights @ v).transpose(1, 2).contiguous().view(x.shape))
            return x + self.down(nn.functional.gelu(self.up(self.norm2(x))))

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.place = nn.Embedding(65, width), nn.Embedding(steps, width)
            self.rest = nn.Sequential(Block(), Block(), nn.LayerNorm(width), nn.Linear(width, 65))

        def forward(self, x):
            return self.rest(self.embed(x) + self.place(lib.arange(steps)))

    text = integers(lib, 65, 16, steps + 1)
    return trainer(lib, Model(), [(text[:, :-1], text[:, 1:])])


# Each one's builder, and how many times to run it in a round.
LESSONS = {
    "MNIST MLP": (mnist_mlp, 60),
    "Embedding MLP": (embedding_mlp, 200),
    "An epoch from a Dataset": (dataset_epoch, 8),
    "LeNet": (lenet, 15),
    "Character LSTM": (character_lstm, 8),
    "Tiny GPT": (tiny_gpt, 12),
}
