import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.ingest.routing import Router
from tests.ingest.helpers import DAY, HOUR, T0, Fed, config, message

JOIN = {"topic": "loggers/+", "join": True}


def route(router, topic):
    return [name for name, _ in router.share(topic, b"")]


def uploads(loggers=29, late=0, hours=96, dead=(), seed=0):
    """The first `late` loggers upload in bursts, up to 12 hours behind."""
    values = np.random.default_rng(1).normal(size=(loggers, hours)).tolist()
    random, messages = np.random.default_rng(seed), []
    for logger in range(loggers):
        hour = 0
        while hour < hours:
            burst = range(hour, min(hour + (random.integers(1, 14) if logger < late else 1), hours))
            readings = [
                {"ts": T0 + h * HOUR, "value": values[logger][h]} for h in burst if (logger, h // 24) not in dead
            ]
            if readings:
                messages.append(message(readings, T0 + burst[-1] * HOUR + logger, f"loggers/n{logger}"))
            hour = burst.stop
    return sorted(messages, key=lambda upload: upload.arrived)


def delivered(messages, **keys):
    fed = Fed(**JOIN, **keys)
    for upload in messages:
        fed.until(upload.arrived).send(upload)
    return fed


def bare(name, text, second):
    return message(text.encode(), T0 + second, f"loggers/{name}")


@pytest.mark.parametrize(("keys", "samples"), [({"aggregate": "1d"}, 3), ({"aggregate": "1h"}, 95), ({}, 96)])
def test_late_loggers_give_the_same_samples_as_punctual_ones(keys, samples):
    punctual, late = delivered(uploads(), **keys), delivered(uploads(late=20), **keys)
    assert [len(row) for row in punctual.rows] == [29] * samples
    assert (late.rows, late.times, late.counts.late) == (punctual.rows, punctual.times, 0)


def test_a_dead_logger_delays_one_period_and_is_taken_back():
    messages = uploads(loggers=4, hours=24 * 7, dead={(0, 2), (0, 3), (0, 4)})
    assert len(delivered([upload for upload in messages if upload.arrived < T0 + 2.9 * DAY], aggregate="1d").rows) == 1
    assert len(delivered([upload for upload in messages if upload.arrived < T0 + 4.1 * DAY], aggregate="1d").rows) == 4
    assert [len(row) for row in delivered(messages, aggregate="1d").rows] == [4, 4, 3, 3, 3, 4]


def test_a_fast_replay_does_not_wait_on_the_clock_for_a_dead_logger():
    messages = uploads(loggers=4, hours=24 * 5, dead={(0, day) for day in range(1, 5)})
    fed = Fed(*(message(upload.payload, T0, upload.topic) for upload in messages), **JOIN, aggregate="1d")
    assert [len(row) for row in fed.rows] == [4, 3, 3, 3]


@pytest.mark.parametrize("keys", [{"aggregate": "6h", "wait": "5h"}, {"wait": "5h"}])
@given(cuts=st.sets(st.integers(0, 150), max_size=6), seed=st.integers(0, 99))
def test_batches_and_restarts_change_nothing(keys, cuts, seed):
    messages = uploads(loggers=4, late=2, hours=60, dead={(3, 1)}, seed=seed)
    whole, pieces = Fed(*messages, **JOIN, **keys), Fed(**JOIN, **keys)
    for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        pieces.send(*messages[start:stop]).restart()
    assert (pieces.rows, pieces.times, pieces.counts) == (whole.rows, whole.times, whole.counts)


def test_bare_values_make_a_sample_per_round():
    fed = Fed(**JOIN)
    for step, (a, b) in enumerate([("1", "10"), ("2", "nan"), ("3", "ON")]):
        fed.send(bare("a", a, 60 * step), bare("b", b, 60 * step + 5))
    assert fed.rows == [{"a": 1, "b": 10}, {"a": 2}, {"a": 3, "b": 1}]


def test_a_value_is_held_until_its_maximum_age():
    fed = Fed(
        bare("b", "7", 0), *(bare("a", "1", 20 * n) for n in range(6)), **JOIN, features=["a", "b"], max_age="50s"
    )
    assert [row.get("b") for row in fed.rows] == [7, 7, 7, None, None, None]


def test_an_unfinished_round_ends_when_the_wait_runs_out():
    fed = Fed(bare("a", "1", 0), bare("wifi", "strong", 1), **JOIN, features=["a", "b"], wait="30s")
    assert fed.until(T0 + 29).taken == []
    assert fed.until(T0 + 30).rows == [{"a": 1}]


def test_a_timed_reading_with_no_value_leaves_nothing_to_wait_for():
    fed = Fed(message({"ts": T0, "value": None}, topic="loggers/a"), **JOIN).until(T0 + 9 * DAY)
    assert (fed.rows, fed.intake.deadline) == ([], None)


def test_a_wildcard_gives_each_device_a_stream_up_to_the_limit():
    streams = {"pump": config(topic="pumps/+/state", label_topic="pumps/+/label", max_devices=3)}
    router = Router(streams, known=["pump.old"])
    assert route(router, "pumps/p1/state") == route(router, "pumps/p1/label") == ["pump.p1"]
    (odd,) = route(router, "pumps/a b\x1b/state")
    assert odd.startswith("pump.a_b_-")
    assert route(router, "pumps/p4/state") == route(router, "pumps/p1") == []
    assert (route(router, "pumps/old/state"), router.turned_away, router.parent(odd)) == (
        ["pump.old"],
        {"pump": 1},
        "pump",
    )


def test_topics_that_differ_in_dots_and_slashes_keep_apart_through_a_restart():
    streams = {"in": config(topic="in/#"), "in.fixed": config(topic="other")}
    router = Router(streams)
    (dotted,), (slashed,), (third,) = (route(router, topic) for topic in ("in/a.b", "in/a/b", "in/fixed"))
    assert dotted == "in.a.b" and len({dotted, slashed, third, "in.fixed"}) == 4
    router = Router(streams, [dotted])
    router.claim(dotted, Fed(message({"values": [1]}, topic="in/a.b"), topic="in/#").restart().intake.sender)
    assert (route(router, "in/a/b"), route(router, "in/a.b")) == ([slashed], [dotted])
    joined = Fed(message(b"1", topic="in/a/b"), topic="in/#", join=True).restart()
    assert len(joined.send(message(b"2", topic="in/a.b"), message(b"3", topic="in/a/b")).rows[0]) == 2


def test_a_path_tells_devices_on_one_topic_apart():
    readings = [{"model": "TH", "id": 11, "t": 4}, {"model": "TH", "id": 22, "t": 22}, {"t": 0}]
    keys = {"device_path": ["model", "id"], "features": ["t"]}
    shares = Router({"radio": config(**keys)}).share("plant", json.dumps(readings).encode())
    fed = {name: Fed(share, **keys) for name, share in shares}
    assert {name: each.rows for name, each in fed.items()} == {
        "radio.TH.11": [{"t": 4}],
        "radio.TH.22": [{"t": 22}],
        "radio": [],
    }
    assert "names no device" in fed["radio"].causes[0]
    assert Fed(readings, device_path="id", join=True, features=["11.t", "22.t"]).rows == [{"11.t": 4, "22.t": 22}]


def test_subscriptions_never_overlap():
    topics = ["a/+/c", "a/b/+", "a/b/c", "x/#", "x", "y/z"]
    router = Router({f"s{n}": config(topic=topic, join=True) for n, topic in enumerate(topics)})
    assert router.filters == ["a/+/+", "x/#", "y/z"]
    assert route(router, "a/b/c") == ["s0", "s1", "s2"]


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"aggregate": "daily"}, "`aggregate`"),
        ({"timezone": "Mars/Olympus"}, "`timezone`"),
        ({"topic": "a/#/b"}, "`topic`"),
        ({"features": ["a", "a"]}, "`features`"),
        ({"features": ["a"], "counters": ["b"]}, "`counters`"),
        ({"format": "uint16"}, "`bands`"),
        ({"topic": "a/+", "label_topic": "labels"}, "`label_topic`"),
    ],
)
def test_a_bad_setting_is_named(keys, named):
    with pytest.raises(ValueError, match=named):
        config(**keys)
