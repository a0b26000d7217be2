"""What streams will need once they are full-grown, against what the machine has."""

import ctypes
import os
import resource
from pathlib import Path

from agent.compiled import NATIVE
from agent.config.gateway import Config
from agent.config.stream import StreamConfig
from agent.detect.range import capacity
from agent.errors import ConfigError, InputError
from agent.learn.adaptive import DEFAULT_WINDOW
from agent.learn.anchor import samples_per_class
from agent.stream.history import ring_bytes
from agent.stream.size import Size
from agent.stream.watch import watches
from agent.tuning import CLUSTERS_PER_CLASS

_MACHINE_SHARE = 0.85  # as in the unit's MemoryMax
_CGROUPS = Path("/sys/fs/cgroup")
_LIBC = ctypes.CDLL(None)

# Measured, and without the libraries' code, which the kernel can drop and read again.
_PROGRAM = 50e6 if NATIVE else 110e6
_PASSING = 130e6  # the worker, or the largest message on its way through
_STREAM = 0.8e6  # mostly the fingerprints of its readings
_LEAST_CLASSES = 2  # kept free from the start, so that new devices cannot take all the room
_COPIES_IN_USE = 4  # of a model: itself, and snapshots to go back to
_COPIES_STORED = 4  # for each entry of the pool: as it was taught and as it was left, packed and not
_HOURS_KEPT, _MATRICES = 1500, 28  # of the change detector

_ADVICE = "lower `history`, have fewer `features`, streams or stored models, or use a machine with more memory"


def stream_bytes(config: StreamConfig, size: Size) -> float:
    features = max(size.features, len(config.paths), config.bands or 1)
    model = _model_bytes(config, features, max(size.classes, _LEAST_CLASSES))
    pool = min(_COPIES_STORED * model * max(size.entries, 1), 2 * max(config.pool.max_bytes, 2 * model))
    detector = 8 * features * (_HOURS_KEPT + _MATRICES * features) * watches(config, features)
    if config.signatures and os.access(config.signatures, os.R_OK):
        detector += 2 * Path(config.signatures).stat().st_size
    history = ring_bytes(max(config.history, 4 * config.block), features)
    return _STREAM + history + _COPIES_IN_USE * model + pool + detector


def _model_bytes(config: StreamConfig, features: int, classes: int) -> int:
    """With every class split into as many clusters as it may have."""
    window = config.learner.window or DEFAULT_WINDOW
    windows = 4 * window * CLUSTERS_PER_CLASS * classes if config.learner.method == "adaptive" else 8 * window
    labelled = 8 * classes * samples_per_class(features)
    return features * (windows + labelled + 16 * capacity(features, bool(config.bands)))


def usable_bytes(config: Config) -> float:
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    rlimits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS)]
    limits = [_MACHINE_SHARE * machine, (config.limits.memory_mb or 0) * 1e6, *rlimits, *_cgroup_limits()]
    return min(limit for limit in limits if limit > 0)


def give_back_freed() -> None:
    """glibc keeps what a fit, a checkpoint or a large message has freed, if anything in use lies beyond it."""
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)


def _cgroup_limits() -> list[int]:
    """Those of a systemd unit or a container, in either version of cgroups."""
    files = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        group = Path(line.partition(":/")[2])
        for folder in (group, *group.parents):
            files += [_CGROUPS / folder / "memory.max", _CGROUPS / "memory" / folder / "memory.limit_in_bytes"]
    texts = [file.read_text().strip() for file in files if os.access(file, os.R_OK)]
    return [int(text) for text in texts if text.isdecimal()]


class Memory:
    """Raises ConfigError if the streams that the config names do not fit, with the features that it names."""

    def __init__(self, config: Config) -> None:
        self.limit = usable_bytes(config)
        self._claims = {name: stream_bytes(one, Size()) for name, one in config.streams.items() if not one.per_device}
        self._total = self._largest = 0.0
        self._count()
        devices = [stream_bytes(one, Size()) for one in config.streams.values() if one.per_device]
        if (needed := self._needed_with(sum(devices), max(devices, default=0))) > self.limit:
            raise ConfigError(f"this config needs {self._shortage(needed)}")

    @property
    def needed(self) -> float:
        return self._needed_with(0, 0)

    def claim(self, name: str, config: StreamConfig, size: Size) -> None:
        """Raises InputError if the stream does not fit at that size."""
        wanted = stream_bytes(config, size)
        more = wanted - self._claims.get(name, 0)
        if more > 0 and (needed := self._needed_with(more, wanted)) > self.limit:
            counts = {"features": size.features, "classes": size.classes, "stored models": size.entries}
            parts = ", ".join(f"{count} {what}" for what, count in counts.items() if count > 1)
            raise InputError(
                f"stream {name}{parts and f' with {parts}'} would bring the need to {self._shortage(needed)}"
            )
        self.count_in(name, config, size)

    def count_in(self, name: str, config: StreamConfig, size: Size) -> None:
        """For what is there already, whether it fits or not."""
        before = self._claims.get(name, 0)
        self._claims[name] = after = max(before, stream_bytes(config, size))
        self._total, self._largest = self._total + after - before, max(self._largest, after)

    def release(self, name: str) -> None:
        self._claims.pop(name, None)
        self._count()

    def _count(self) -> None:
        self._total, self._largest = sum(self._claims.values()), max(self._claims.values(), default=0.0)

    def _needed_with(self, more: float, size: float) -> float:
        """One stream at a time may be there twice, as when `label` goes through its history again."""
        return _PROGRAM + _PASSING + self._total + more + max(self._largest, size)

    def _shortage(self, needed: float) -> str:
        return f"about {needed / 1e6:,.0f} MB of memory, and driftgate may use {self.limit / 1e6:,.0f} MB; {_ADVICE}"
