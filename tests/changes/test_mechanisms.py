import pytest

from benchmarks.mechanisms import CHANGES_OFF, switched_off
from tests.changes.scenes import NEEDED_BY


@pytest.mark.parametrize("mechanism", CHANGES_OFF)
def test_each_mechanism_is_needed(mechanism):
    assert NEEDED_BY[mechanism]()
    with switched_off(mechanism):
        assert not NEEDED_BY[mechanism]()
