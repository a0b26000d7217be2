import json

import msgspec
import numpy as np

from agent.config.readings import ReadingsConfig
from agent.ingest.intake import Intake
from agent.ingest.message import Message
from agent.messages.faults import Rejected
from agent.samples import Samples

T0 = 1767225600  # 2026-01-01T00:00:00Z
HOUR, DAY = 3600, 86400


def config(**keys):
    return msgspec.convert({"topic": "plant", **keys}, ReadingsConfig)


def message(payload, arrived=T0, topic="plant", **more):
    data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return Message(topic, data, float(arrived), **more)


def live(time, value, **more):
    """A reading that arrives when it is taken."""
    return message({"ts": time, "values": {"a": value}, **more}, time)


class Fed:
    """An intake, and all that it has handed over."""

    def __init__(self, *payloads, **keys):
        self.config = config(**keys)
        self.intake = Intake(self.config)
        self.taken = []
        self.send(*payloads)

    def send(self, *payloads):
        self.taken += self.intake.take([item if isinstance(item, Message) else message(item) for item in payloads])
        return self

    def until(self, now):
        """Tick at each deadline, as the daemon does."""
        while (deadline := self.intake.deadline) is not None and deadline <= now:
            self.taken += self.intake.tick(deadline or T0)
            assert self.intake.deadline != deadline, "a tick that changes nothing would come again for ever"
        return self

    def restart(self):
        self.intake = Intake(self.config, self.intake.checkpoint())
        return self

    def of(self, kind):
        return [item for item in self.taken if isinstance(item, kind)]

    def column(self, field):
        columns = [(getattr(samples, field), len(samples)) for samples in self.of(Samples)]
        return [item for column, count in columns for item in ([None] * count if column is None else column)]

    @property
    def rows(self):
        """Each sample's values by name, without the missing ones."""
        return [
            {name: value for name, value in zip(samples.features, row, strict=True) if not np.isnan(value)}
            for samples in self.of(Samples)
            for row in samples.values.tolist()
        ]

    @property
    def times(self):
        return self.column("times")

    @property
    def causes(self):
        return [event.cause for event in self.of(Rejected)]

    @property
    def counts(self):
        return self.intake.counts


def drifting(count, features=4, seed=0):
    """Two classes that drift together."""
    random = np.random.default_rng(seed)
    classes = random.integers(2, size=count)
    values = random.normal(size=(count, features)) + 6 * classes[:, None] + np.arange(count)[:, None] * 0.02
    return values, [("normal", "leak")[code] for code in classes]
