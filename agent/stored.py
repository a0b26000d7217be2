"""A model's arrays by name, with checks. Kernels trust their arguments, and a file can come from anywhere."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from agent.errors import StateError

T = TypeVar("T")
Arrays = Mapping[str, np.ndarray]

MOST_CLASSES = 4096  # far above a stream's own limit; it only keeps arrays sized by class small


def require(condition: object, fault: str) -> None:
    if not condition:
        raise StateError(f"the model is damaged: {fault}")


def stored_array(arrays: Arrays, name: str, dtype: Any, *shape: int | None) -> np.ndarray:
    """A contiguous copy of the array, if it has this type and shape. None allows any length."""
    require(name in arrays, f"it has no `{name}`")
    array = arrays[name]
    require(array.dtype == dtype, f"`{name}` holds {array.dtype}, not {np.dtype(dtype)}")
    require(
        array.ndim == len(shape) and all(want in (None, got) for want, got in zip(shape, array.shape, strict=True)),
        f"`{name}` has the shape {array.shape}, which does not fit the rest",
    )
    return array.copy(order="C")


def named(prefix: str, part: Any) -> dict[str, np.ndarray]:
    """Copies of a NamedTuple's arrays. Each field of a record array gets a name of its own."""
    return {name: array.copy() for name, array in _leaves(prefix, part).items()}


def filled(prefix: str, blank: T, arrays: Arrays, gaps: tuple[str, ...] = ()) -> T:
    """`blank`, holding what `named` stored. Only the arrays in `gaps` may have NaN.

    A record's field that was not stored keeps its blank value, so adding one needs no new format.
    """
    for name, target in _leaves(prefix, blank).items():
        if name in arrays or target.base is None:
            target[...] = stored_array(arrays, name, target.dtype, *target.shape)
        if target.dtype.kind == "f":
            sound = np.isfinite(target) | (np.isnan(target) & name.endswith(gaps))
        else:
            sound = (target >= 0) & (target.astype(np.int64) < 2**53)
        require(sound.all(), f"`{name}` holds impossible numbers")
    return blank


def _leaves(prefix: str, part: Any) -> dict[str, np.ndarray]:
    leaves: dict[str, np.ndarray] = {}
    for name, array in part._asdict().items():
        if array.dtype.names:
            leaves |= {f"{prefix}.{name}.{field}": array[field] for field in array.dtype.names}
        else:
            leaves[f"{prefix}.{name}"] = array
    return leaves


def selected_columns(values: np.ndarray, columns: Any, fill: float = np.nan) -> np.ndarray:
    """These columns in this order, with `fill` where a column is -1."""
    return np.ascontiguousarray(np.where(np.asarray(columns) >= 0, values[..., columns], fill), values.dtype)
