"""What a user writes. CI has pyright check it."""

import minigrad
from minigrad import Tensor, nn
from minigrad.nn import functional as F


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer, self.norm = nn.Linear(2, 2), nn.BatchNorm1d(2)
        self.register_buffer("scale", minigrad.ones(2))
        nn.init.zeros_(self.layer.bias)
        nn.init.ones_(self.norm.weight)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.norm(self.layer(x))) * self.scale


x, y = minigrad.datasets.moons()
model = Net()
optimizer = minigrad.optim.Adam(model.parameters())
F.cross_entropy(model(x), y).backward()
optimizer.step()
accuracy: float = (model(x).argmax(1) == y).float().mean().item()
wrong: Tensor = (y != minigrad.zeros_like(y)).float().sum(dim=0) + minigrad.exp(x).max()
largest: Tensor = (-x * 2 + 1).max() + (x @ x.T).tanh().max()
history = minigrad.fit(model, x, y, epochs=1, progress=False)
