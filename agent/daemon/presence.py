"""Keeps the retained `status` true when another daemon has the same gateway name, and notices that one."""

from agent.daemon.lean_client import Packet
from agent.daemon.link import Link
from agent.daemon.log import log
from agent.messages.topics import OFFLINE, ONLINE

TWIN = "another daemon publishes under this gateway name, so their messages mix; give each its own `gateway`"


class Presence:
    def __init__(self, link: Link, topic: str) -> None:
        self._link, self._topic = link, topic
        self.twins = 0  # times that one was heard
        self._connects = self._echoes_due = 0
        self._has_corrected = False

    @property
    def must_greet(self) -> bool:
        return self._connects != self._link.connects

    def greet(self) -> None:
        """Call once online, and after `health`: an earlier process's would pass for this one's."""
        self._connects, self._echoes_due, self._has_corrected = self._link.connects, 0, False
        self._say_online()

    def hear(self, packet: Packet) -> None:
        """What the broker queued before this connection comes ahead of our own echo, and is overtaken by it."""
        if packet.retained or packet.duplicate or self._link.online_since is None:
            return
        if self._echoes_due:
            self._echoes_due -= packet.payload == ONLINE
        elif packet.payload == OFFLINE:
            self._has_corrected = True
            self._say_online()
        elif packet.payload == ONLINE and not self._has_corrected:  # after which a count of echoes may be one short
            self.twins += 1
            log.error(TWIN)

    def _say_online(self) -> None:
        self._echoes_due += 1
        self._link.retain(self._topic, ONLINE)
