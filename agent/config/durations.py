"""Lengths of time as a config writes them: "15m", "1d", or a number of seconds."""

import re

Duration = str | float

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
MONTH = 30.44 * DAY
_UNITS = {"ms": 0.001, "s": 1.0, "m": MINUTE, "min": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_SHORTEST, _LONGEST = 0.001, 3660 * DAY


def seconds(duration: Duration, key: str = "duration") -> float:
    """Raises ValueError, naming `key`, for anything but a length of time from 1 ms to ten years."""
    if isinstance(duration, str):
        match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]+)\s*", duration.lower())
        length = float(match[1]) * _UNITS.get(match[2], 0.0) if match else 0.0
    else:
        length = float(duration)
    if not _SHORTEST <= length <= _LONGEST:
        raise ValueError(f'`{key}` is {duration!r}: write a length of time such as "500ms", "30s", "15m", "1h" or "1d"')
    return length


def spoken(length: float) -> str:
    """A length of time for a message, in its largest unit."""
    unit = next((unit for unit in ("d", "h", "min", "s") if length >= _UNITS[unit]), "ms")
    return f"{length / _UNITS[unit]:.3g} {unit}"
