import functools

import minigrad
from minigrad import course, nn, optim

fit = functools.partial(minigrad.fit, batch_size=50, progress=False)


fault_1 = "rate too high"


def run_1(x, y, held_out):
    model, optimizer = course.broken_run(1)
    optimizer = optim.Adam(model.parameters(), lr=0.01)  # it was 3
    return model, fit(model, x, y, optimizer=optimizer, epochs=150, validation=held_out)


fault_2 = "dead units"


def run_2(x, y, held_out):
    model, optimizer = course.broken_run(2)
    for layer in model[::2]:
        nn.init.zeros_(layer.bias)  # biases of -5 had switched every ReLU off
    return model, fit(model, x, y, optimizer=optimizer, epochs=150, validation=held_out)


fault_3 = "equal weights"


def run_3(x, y, held_out):
    model, optimizer = course.broken_run(3)
    for layer in model[::2]:
        nn.init.kaiming_normal_(layer.weight)  # they were all 0
    return model, fit(model, x, y, optimizer=optimizer, epochs=150, validation=held_out)


fault_4 = "overfitting"


def run_4(x, y, held_out):
    model, optimizer = course.broken_run(4)
    # Stop before it learns the noise by heart. Weight decay works too.
    return model, fit(model, x, y, optimizer=optimizer, epochs=100, validation=held_out, patience=5)


fault_5 = "vanishing gradient"


def run_5(x, y, held_out):
    model, optimizer = course.broken_run(5)
    for i in range(1, len(model), 2):
        model[i] = nn.ReLU()  # a sigmoid's slope is a quarter at most
    for layer in model[::2]:
        nn.init.kaiming_normal_(layer.weight)
    return model, fit(model, x, y, optimizer=optimizer, epochs=150, validation=held_out)
