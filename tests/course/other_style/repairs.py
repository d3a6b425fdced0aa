import minigrad
from minigrad import course, nn

fault_1, fault_2, fault_3 = "Rate too high", "dead units ", "equal weights"
fault_4, fault_5 = "overfitting", "vanishing gradient"


def mended(number, x, y, held_out, **settings):
    model = course.broken_run(number)[0]
    for i, layer in enumerate(model):
        if i % 2:
            model[i] = nn.LeakyReLU()
        elif number != 4:
            nn.init.kaiming_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
    adam = minigrad.optim.Adam(model.parameters(), lr=0.01, **settings)
    return model, minigrad.fit(model, x, y, None, adam, 60, 50, held_out, progress=False)


run_1, run_2, run_3, run_5 = (lambda *data, n=n: mended(n, *data) for n in (1, 2, 3, 5))


def run_4(x, y, held_out):
    return mended(4, x, y, held_out, weight_decay=0.05)
