import pytest

from benchmarks.mechanisms import OFF, switched_off
from tests.learn.scenes import NEEDED_BY


@pytest.mark.parametrize("mechanism", OFF)
def test_each_mechanism_is_needed(mechanism):
    with switched_off(mechanism):
        without = NEEDED_BY[mechanism]()
    assert NEEDED_BY[mechanism]() > max(without + 0.02, 0.55)
