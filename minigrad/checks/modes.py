"""Noticing that a model is trained in eval mode, after `fit` or after it was used to predict.

Training in eval mode may be meant. It is taken for a slip only if nobody has chosen the mode since.
"""

import weakref
from collections.abc import Collection
from typing import Any

from minigrad.checks import place

_in_train_mode: weakref.WeakSet[Any] = weakref.WeakSet()  # layers that have run that way
_predicting: weakref.WeakSet[Any] = weakref.WeakSet()
suspects: weakref.WeakKeyDictionary[Any, weakref.ref[Any]] = weakref.WeakKeyDictionary()


def note_choice(module: Any) -> None:
    """Call this when a Module is told which mode to be in."""
    _predicting.discard(module)
    suspects.pop(module, None)


def note_predicting(model: Any) -> None:
    """Call this when the library, not the user, leaves a model in eval mode."""
    _predicting.update(model.modules())


def note_run(layer: Any, is_recorded: bool) -> None:
    """Call this when a layer runs whose behaviour depends on its mode."""
    model = (*place.running.scope, layer)[0]
    if layer.training:
        _in_train_mode.add(layer)
    elif not is_recorded and layer in _in_train_mode:
        _predicting.add(layer)
    elif is_recorded and layer in _predicting and not model.training:
        suspects[layer] = weakref.ref(model)


def check_dropout(fix: str, is_layer: bool = False) -> None:
    """Call this when a dropout runs that has not been told the mode of the Module that calls it."""
    callers = place.running.scope[: -1 if is_layer else None]
    if callers and not callers[-1].training:
        place.warn(f"This dropout stays on although the model is in eval mode. {fix}")


def check_step(stepped: Collection[Any]) -> None:
    """Warn if these parameters belong to a model that has run with its layers left in eval mode."""
    for layer, reference in list(suspects.items()):
        model = reference()
        if model is not None and any(p in stepped for p in model.parameters()):
            for module in model.modules():
                note_choice(module)
            place.warn(
                f"The model is being trained in eval mode, so its {type(layer).__name__} is off. "
                "Call model.train() before the loop or, if you mean it, model.eval()."
            )
            return
