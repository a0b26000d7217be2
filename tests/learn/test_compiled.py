"""What the kernels' speed rests on: vector instructions, no allocation, and arrays that are read where they lie."""

import re

import numpy as np
import pytest

from agent import compiled
from agent.compiled.pinned import Pinned
from agent.learn import metric_kernels, search_kernels, tracking_kernels
from agent.learn.state import Memory, Metric, blind_metric

jit_only = pytest.mark.skipif(bool(compiled.NATIVE), reason="it looks at what the JIT makes")

HOT_LOOPS = [
    metric_kernels.project,
    metric_kernels.subtract,
    metric_kernels.squared_distance,
    metric_kernels.unexplained,
    search_kernels._add_axes,
    search_kernels._any_under,
    tracking_kernels.repeats_last,
    tracking_kernels._follow,
]


@jit_only
@pytest.mark.parametrize("helper", HOT_LOOPS, ids=lambda helper: helper.__name__)
def test_a_hot_loop_uses_vector_instructions_on_this_processor(helper):
    from agent.compiled.numba_types import numba_type

    *arguments, _ = (float if each is np.float32 else each for each in helper.__annotations__.values())
    types = tuple(numba_type(Pinned[each] if each in (Memory, Metric) else each) for each in arguments)
    helper.compile(types)
    functions = helper.inspect_llvm(types).split("\ndefine ")
    [own] = (code for code in functions[1:] if helper.__name__ in code.partition("\n")[0])
    assert re.search(r"\bf(add|sub|mul|cmp) [a-z ]*<(vscale x )?\d+ x (float|double)>", own)


@jit_only
def test_code_that_allocates_does_not_compile():
    from numba import NumbaError

    with pytest.raises(NumbaError, match="NRT"):
        compiled.helper(lambda count: np.zeros(count).sum()).compile("(int64,)")


@pytest.mark.parametrize("wrong", [np.zeros(3), np.zeros((3, 1), np.float32), np.zeros(6, np.float32)[::2]])
def test_an_array_that_a_kernel_would_misread_is_not_pinned(wrong):
    with pytest.raises(TypeError, match="float32"):
        Pinned(blind_metric(3)._replace(weight=wrong))
