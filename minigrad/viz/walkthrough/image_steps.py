"""A walkthrough's words and worked examples for convolution and pooling."""

import math
from typing import Any

import numpy as np

from minigrad.core.engine import Array, Op
from minigrad.ops import windows
from minigrad.viz.snapshot import Item
from minigrad.viz.walkthrough.tiles import Json, Tiles

FORMULAS: dict[Op, str] = {
    windows.convolution: "each output = Σ patch × kernel",
    windows.average_pool: "each output = its window's sum / n",
    windows.max_pool: "each output = the largest in its window",
}


class ImageStep:
    """Explains one result of the ops in `FORMULAS`."""

    def __init__(self, item: Item, tiles: Tiles) -> None:
        self.item = item
        self.term = tiles.term
        self.roles = ["input", "kernel", "bias"][: len(item.sources)]
        self.x, *self.weights = (operand.value for operand in item.sources)
        self.formula = FORMULAS[item.op]
        if "bias" in self.roles:
            self.formula += " + bias"

    def marked(self) -> Any:
        """Return the input's elements that the forward step points out."""
        if self.item.op is windows.max_pool:
            return windows.winners(self.x, self.item.value, **self.item.node.options)
        if not (self.weights and self.item.value.size):
            return None
        # Counting from 1 tells the elements from the padding.
        places = self._first_patch(np.arange(1, self.x.size + 1).reshape(self.x.shape))
        return places[places > 0] - 1

    def _patches(self, x: Array, kernel: int) -> Array:
        """Return what a kernel's weights meet, with axes for the places and then the batch."""
        shape = self.weights[0].shape
        batch = len(x) if x.ndim == len(shape) else 1
        patches: Array = windows.patches_of(x, shape[2:], self.item.node.options["steps"], batch)[0]
        group = kernel * (len(patches) // shape[1]) // shape[0]
        return patches[group * shape[1] : (group + 1) * shape[1]]

    def _first_patch(self, x: Array) -> Array:
        first: Any = ..., *[0] * (self.weights[0].ndim - 1)
        return np.asarray(self._patches(x, 0)[first])

    def forward_rows(self) -> list[Json]:
        if not (self.weights and self.item.value.size):
            return []
        kernel, *bias = (weights[0] for weights in self.weights)
        patch = self._first_patch(self.x)
        terms = [
            self.term("", "first patch, marked above", _squeezed(patch)),
            self.term("×", "first kernel", _squeezed(kernel)),
            self.term("=", "products", _squeezed(patch * kernel)),
            self.term("→", "their sum", (patch * kernel).sum(), "value"),
        ]
        if bias:
            terms.append(self.term("+", "first bias", bias[0]))
            terms.append(self.term("=", "first output", self.item.value.flat[0], "value"))
        note = f"The kernel slides over the input, and is used at {self._uses()}."
        heading = "One output of the convolution: a patch times a kernel"
        return [{"heading": heading, "note": note, "terms": terms}]

    def _layout(self) -> tuple[int, int]:
        """Return the output's axis of channels, and the number of samples."""
        axis = self.item.value.ndim - self.weights[0].ndim + 1
        return axis, math.prod(self.item.value.shape[:axis])

    def _uses(self) -> str:
        axis, samples = self._layout()
        count = math.prod(self.item.value.shape[axis + 1 :])
        positions = "1 position" if count == 1 else f"{count:,} positions"
        return positions if samples == 1 else f"{positions} in each of {samples:,} samples"

    def backward(self, position: int, g: Array, found: Array) -> tuple[str, list[Json], str]:
        """Return an operand's rule in words, the terms that give its part, and a note."""
        upstream = self.term("", "upstream gradient g", g, "upstream")
        result = self.term("→", "contribution", found, "contribution")
        if self.item.op is windows.max_pool:
            note = (
                "Only the largest element of a window reached the output. So it gets all of that "
                "window's gradient, and the others get 0. The largest are marked."
            )
            x = self.term(",", "the input", self.x, marked=self.marked())
            result["marked"] = x["marked"]
            return "g goes to each window's largest", [upstream, x, result], note
        if not self.weights:
            note = "The elements of a window count equally, so they share its gradient equally."
            return "g is spread over each window", [upstream, result], note
        if self.roles[position] == "input":
            note = (
                "Each patch that holds an element of the input gives it that output's gradient, "
                "times the weight that met it there. These parts add up."
            )
            kernel = self.term(",", "kernel", self.weights[0])
            return "Σ g × weight", [upstream, kernel, result], note
        if self.roles[position] == "bias":
            note = f"Each bias was added at {self._uses()}, so it gets the sum of its channel's g."
            return "Σ g", [upstream, result], note
        note = f"The kernel was used at {self._uses()}. So a weight's gradient is a sum over them."
        if not (g.size and found.size):
            return "Σ g × input", [upstream, result], note
        return "Σ g × input", self._one_weight(g, found), f"{note} Here it is for one weight."

    def _one_weight(self, g: Array, found: Array) -> list[Json]:
        """Work the sum for the weight with the largest gradient."""
        flat = np.abs(found).argmax()
        axis, samples = self._layout()
        index = [int(i) for i in np.unravel_index(flat, found.shape)]
        kernel, *within = index
        upstream = g.take(kernel, axis)
        met = self._patches(self.x, kernel)[tuple(within)].reshape(-1, samples).T
        met = met.reshape(upstream.shape)
        return [
            self.term("", f"g, in channel {kernel}", _squeezed(upstream), "upstream"),
            self.term("×", f"what weight {index} met at each position", _squeezed(met), "local"),
            self.term("=", "products", _squeezed(upstream * met)),
            self.term("→", "their sum", (upstream * met).sum()),
            self.term("", "every weight's sum", found, "again", marked=[flat]),
        ]


def _squeezed(array: Array) -> Array:
    return array[0] if array.ndim > 1 and len(array) == 1 else array
