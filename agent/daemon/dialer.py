"""Opens connections to the broker: when to try, in which MQTT version, and without blocking the loop."""

import random
import threading
import time
from concurrent.futures import Future
from typing import cast

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from agent.config.broker import BrokerConfig
from agent.daemon.lean_client import LeanClient
from agent.daemon.receipts import IN_FLIGHT
from agent.mqtt import V5, V311, new_client

_FIRST_DELAY, _LONGEST_DELAY = 0.25, 5.0


class Dialer:
    def __init__(self, broker: BrokerConfig, session_id: str, will: tuple[str, bytes]) -> None:
        self._broker, self._session_id, self._will = broker, session_id, will
        self.version = V311 if broker.protocol == "3.1.1" else V5
        self._attempt: Future[LeanClient] | None = None
        self._delay = _FIRST_DELAY
        self.due = 0.0  # when to call `poll`, on the monotonic clock

    @property
    def is_guessing(self) -> bool:
        """Whether silence may only mean that the broker does not know MQTT 5."""
        return self._broker.protocol == "auto" and self.version == V5

    def poll(self) -> LeanClient | None:
        """A client whose CONNECT is on its way, once there is one. Raises whatever made the attempt fail."""
        if self._attempt is None:
            self._attempt = Future()
            # Name look-up, TCP and TLS can each block for many seconds.
            threading.Thread(target=self._dial, args=(self._attempt,), name="dialer", daemon=True).start()
        if not self._attempt.done():
            self.due = time.monotonic() + 0.005
            return None
        attempt, self._attempt = self._attempt, None
        return attempt.result()

    def fall_back(self) -> None:
        self.version, self.due = V311, 0.0

    def try_later(self, after_success: bool = False) -> None:
        self._delay = _FIRST_DELAY if after_success else min(2 * self._delay, _LONGEST_DELAY)
        self.due = time.monotonic() + self._delay * random.uniform(0.7, 1)  # a fleet must not call all at once
        if self._broker.protocol == "auto":
            self.version = V5

    def _dial(self, attempt: Future[LeanClient]) -> None:
        try:
            attempt.set_result(self._connect())
        except Exception as error:
            attempt.set_exception(error)

    def _connect(self) -> LeanClient:
        broker = self._broker
        client = cast(LeanClient, new_client(broker, self.version, self._session_id, LeanClient))
        client.will_set(*self._will, qos=1, retain=True)
        if self.version == V311:
            client.connect(broker.host, broker.port, broker.keepalive)
            return client
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval = broker.session_seconds
        properties.ReceiveMaximum = IN_FLIGHT
        client.connect(broker.host, broker.port, broker.keepalive, clean_start=False, properties=properties)
        return client
