import importlib
import pkgutil
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

import minigrad
from minigrad.autograd import grad, gradcheck, gradgradcheck
from minigrad.core.engine import ancestors
from minigrad.ops.op import Op
from minigrad.tensors import node_of
from tests.catalog import CASES, example
from tests.helpers import leaf


@pytest.mark.parametrize("name", CASES)
@given(st.data())
def test_first_and_second_derivatives(name, data):
    f, arrays = example(data, name)
    leaves = [leaf(array) for array in arrays]
    assert gradcheck(partial(f, minigrad), leaves, rtol=1e-5, atol=1e-6)
    assert gradgradcheck(partial(f, minigrad), leaves, rtol=1e-5, atol=1e-6)


def test_the_catalog_leaves_no_op_out():
    modules = pkgutil.iter_modules(minigrad.ops.__path__, "minigrad.ops.")
    members = [x for module in modules for x in vars(importlib.import_module(module.name)).values()]
    members += vars(minigrad.core.ops).values()
    declared = {op for op in members if isinstance(op, Op) and op.rules}
    reached = set()

    @given(st.data())
    def run_every_case(data):
        for name in CASES:
            f, arrays = example(data, name)
            leaves = [leaf(array) for array in arrays]
            total = (f(minigrad, *leaves) ** 2).sum()
            slopes = filter(
                minigrad.is_tensor, grad(total, leaves, create_graph=True, allow_unused=True)
            )
            reached.update(node.op for t in (total, *slopes) for node in ancestors(node_of(t)))

    run_every_case()
    assert len(declared) > 50
    assert declared - reached == set()
