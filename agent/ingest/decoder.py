"""A stream's messages to readings, each by the first format that recognises it."""

from agent.config.readings import ReadingsConfig
from agent.ingest.documents import check_size
from agent.ingest.formats import MESSAGE_FORMATS
from agent.ingest.formats.base import Decoded, Memory, Payload
from agent.ingest.message import Message
from agent.ingest.reading import Unwanted


class Decoder:
    def __init__(self, config: ReadingsConfig, memory: Memory | None = None) -> None:
        self.memory = memory or Memory()
        self._join = config.join
        self._formats = [kind(config, self.memory) for kind in MESSAGE_FORMATS if kind.suits(config)]

    def decode(self, message: Message, features: tuple[str, ...]) -> Decoded:
        """Raises InputError if the whole message is unusable."""
        check_size(message.payload)
        payload = Payload(message, features)
        for each in self._formats:
            try:
                readings = each.read(payload)
            except Unwanted as unwanted:
                readings = [unwanted]
            if readings is not None:
                # A joined stream's topics may well carry sensors that it was told not to use.
                return [item for item in readings if not isinstance(item, Unwanted)] if self._join else readings
        raise AssertionError("the last format takes every payload")
