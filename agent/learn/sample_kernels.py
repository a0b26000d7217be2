"""What every kind of model asks about one sample."""

import math

from agent.compiled import Floats, helper
from agent.learn.model import KNOWN, NO_LABEL, NOVEL


@helper
def has_values(sample: Floats) -> bool:
    for value in sample:  # noqa: SIM110 (numba has no generator expressions)
        if not math.isnan(value):
            return True
    return False


@helper
def is_surprise(status: int, nearest: int, label: int) -> bool:
    """New to the model, or labelled as other than it said. `Model.run` spends its patience on these."""
    return status == NOVEL or (status == KNOWN and label != NO_LABEL and label != nearest)
