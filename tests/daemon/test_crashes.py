"""The daemon or its worker is killed."""

import os
import signal

from benchmarks import soak
from tests.daemon.helpers import health_about, seqs_up_to
from tests.harness import plant
from tests.harness.daemon import PLANT
from tests.harness.waiting import wait_for


def test_kills_change_no_prediction(start_mosquitto, tmp_path):
    faults, counts = soak.soak(tmp_path, kills=len(soak.MOMENTS), seed=3)
    assert faults == []
    assert counts["models recalled"] >= 1


def test_the_soak_notices_each_broken_promise():
    good = [{"seq": seq, "label": "a"} for seq in range(3)]
    assert list(soak.faults("s", [*good, good[1]], good)) == []
    for bad in (good[::2], good[:2], [*good, {"seq": 1, "label": "b"}], [*good[:2], {"seq": 2, "label": "b"}]):
        assert list(soak.faults("s", bad, good))


def test_a_hung_and_then_killed_worker_holds_up_only_its_own_stream(mosquitto, new_daemon, new_probe):
    probe = new_probe(mosquitto.config)
    tables = PLANT + '[streams.other]\ntopic = "sensors/other"\n[limits]\njournal_mb = 0.1'
    daemon = new_daemon(mosquitto.url, tables).start()
    readings = plant.mode_changes(300) + plant.readings(3000, first=300)
    probe.publish("sensors/plant", readings[:300])
    worker = wait_for(daemon.workers, "the worker to start")[0]
    os.kill(worker, signal.SIGSTOP)
    try:
        probe.publish("sensors/other", plant.readings(5))
        probe.wait("other/prediction", 5)
        probe.publish("sensors/plant", *readings[300:])
        health = health_about(probe, "the journal is full")
        assert health["streams"]["plant"]["waiting"]
        assert health["backlog_bytes"] < 400_000  # the limit, and the group that crossed it
    finally:
        os.kill(worker, signal.SIGKILL)
    assert probe.event("worker_failed")["cause"]
    assert seqs_up_to(probe, 3299) == list(range(3300))
    probe.event("model_reused")
