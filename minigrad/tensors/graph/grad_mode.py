"""Whether ops are being recorded. Each thread has its own setting."""

import functools
import inspect
from collections.abc import Callable, Generator
from contextvars import ContextVar
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

grad_enabled: ContextVar[bool] = ContextVar("grad_enabled", default=True)
inside_grad: ContextVar[bool] = ContextVar("inside_grad", default=False)  # of grad(f) and its kin
# True if such a derivative is for an array or a number, and not only for tensors.
grad_of_arrays: ContextVar[bool] = ContextVar("grad_of_arrays", default=False)


def is_grad_enabled() -> bool:
    """Tell whether ops are being recorded in this thread."""
    return grad_enabled.get()


class _GradMode:
    def __init__(self, mode: bool) -> None:
        self._mode = mode
        self._outer_modes: list[bool] = []

    def __enter__(self) -> None:
        self._outer_modes.append(grad_enabled.get())
        grad_enabled.set(self._mode)

    def __exit__(self, *error: object) -> None:
        grad_enabled.set(self._outer_modes.pop())

    def __call__(self, function: F) -> F:
        def call(*args: Any, **kwargs: Any) -> Any:
            with _GradMode(self._mode):
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            # A generator's body runs at each next(), and the caller's code runs in between.
            body = function(*args, **kwargs)
            resume = body.send
            sent = None
            while True:
                try:
                    item = _GradMode(self._mode)(resume)(sent)
                except StopIteration as end:
                    return end.value
                try:
                    resume = body.send
                    sent = yield item
                except BaseException as error:  # from throw() or close()
                    resume = body.throw
                    sent = error

        wrapper = generate if inspect.isgeneratorfunction(function) else call
        return cast(F, functools.wraps(function)(wrapper))


class no_grad(_GradMode):
    """Record no ops inside a `with` block or a decorated function.

    >>> w = minigrad.ones(2, requires_grad=True)
    >>> with minigrad.no_grad():
    ...     (w * 2).requires_grad
    False
    """

    def __init__(self) -> None:
        super().__init__(False)


class enable_grad(_GradMode):
    """Record ops again, inside `no_grad`."""

    def __init__(self) -> None:
        super().__init__(True)


class inference_mode(_GradMode):
    """The same as `no_grad`, or with `mode=False` as `enable_grad`."""

    def __init__(self, mode: bool = True) -> None:
        super().__init__(not mode)


class set_grad_enabled(_GradMode):
    """Turn recording on or off: from now on, or for a `with` block or a decorated function."""

    def __init__(self, mode: bool) -> None:
        super().__init__(mode)
        self._outer_modes.append(grad_enabled.get())
        grad_enabled.set(mode)

    def __enter__(self) -> None:
        pass

    def __call__(self, function: F) -> F:
        self.__exit__()
        return super().__call__(function)
