import json
import struct

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.ingest.message import MAX_MESSAGE_BYTES
from agent.ingest.preview import preview
from agent.ingest.rejections import BURST
from agent.messages.faults import Rejected, UnusedKeys
from agent.samples import Samples
from tests.ingest.helpers import T0, Fed, config, message

GOOD = {"values": {"a": 1, "b": 2}}
BAD = {
    b"": "empty",
    b"{oops": "not valid JSON",
    b'{"values": {"a": 1, "b": 2}} x': "not valid JSON",
    b'{"values": {"a": banana, "b": 2}}': "not valid JSON",
    b'{"values": {"a": "1,234", "b": 2}}': "a fraction or thousands",
    b"\xff\xfe{": "binary",
    b"42": "a reading is an object",
    b"[1, 2]": "a reading is an object",
    b"[]": "0 readings",
    b"{}": "no `values`",
    b'{"temperature": 3}': "`features`: ['temperature']",
    b'{"values": 3}': "`values` is 3",
    b'{"values": {}}': "0 values",
    b'{"values": [1, 2, 3]}': "3 values, but the stream has 2",
    b'{"values": [[1], [2]]}': "not a number",
    b'{"values": {"z": 1}}': "the features are ['a', 'b']",
    b'{"values": {"a": "warm", "b": 2}}': "'a' is 'warm'",
    b'{"values": {"a": {"x": 1}, "b": 2}}': "not a number",
    b'{"values": [1, 2], "ts": "yesterday"}': "the time is 'yesterday'",
    b'{"values": [1, 2], "ts": true}': "the time is True",
    b'{"values": [1, 2], "ts": 1e40}': "the time is",
    b'{"values": [1, 2], "ts": "0001-01-01"}': "the time is",
    b'{"values": [1, 2], "label": ["x"]}': "the label is",
    b'{"values": [1, 2], "label": "a\\u001b[2J"}': "control characters",
    b'{"values": [1, 2], "label": "\\ud800"}': "not valid JSON",
    b'{"values": [1, 2], "id": {"x": 1}}': "the id is",
    b'{"values": [1, 2], "id": 99999999999999999999999}': "the id is",
    b'{"values": [1, 2], "label": "%b"}' % (b"x" * 101): "longer than 100",
    b"[" * 5000 + b"]" * 5000: "nested deeper",
    b'{"a":' * 20 + b"1" + b"}" * 20: "nested deeper",
}


def test_objects_arrays_and_batches_give_the_same_rows():
    fed = Fed(GOOD, {"values": {"b": 2, "a": 1}}, {"values": [1, 2]}, [GOOD, {"values": ["1", " 2.0 "]}])
    assert fed.rows == [{"a": 1, "b": 2}] * 5
    assert len(fed.of(Samples)) == 1


@pytest.mark.parametrize(
    "spelling",
    [
        "null",
        "NaN",
        "nan",
        "-nan",
        "inf",
        "-Infinity",
        "ovf",
        "-nan(ind)",
        "1.#INF",
        "None",
        '"nan"',
        '""',
        "3.4e38",
        "1e999",
    ],
)
def test_a_missing_value_costs_only_itself(spelling):
    fed = Fed(GOOD, b'{"values": {"b": %b, "a": 5}, "label": "\\" NaN"}' % spelling.encode(), {"values": {"a": 5}})
    assert fed.rows[1:] == [{"a": 5}] * 2
    assert fed.column("labels")[1] == '" NaN'


def test_a_final_zero_byte_and_a_quoted_decimal_comma_are_accepted():
    assert Fed(b'{"A": {"t": "17,5"}, "b": 9.5}\0', features={"a": "A.t", "b": "b"}).rows == [{"a": 17.5, "b": 9.5}]
    assert Fed(b"-0,125\0", features=["value"]).rows == [{"value": -0.125}]


@pytest.mark.parametrize("keys", [{}, {"join": True}])
@pytest.mark.parametrize(("topic", "named"), [("spBv1.0/plant/DDATA/edge", "Sparkplug B"), ("cbor", "is binary")])
def test_a_binary_payload_is_named(keys, topic, named):
    assert named in Fed(message(b"\x08\xe0\xa7\x12\x04temp\x20\x09", topic=topic), topic="#", **keys).causes[0]


def test_labels_that_look_the_same_are_one_class():
    fed = Fed(*({**GOOD, "label": label} for label in ["\u00e9t\u00e9 1", "e\u0301te\u0301\u00a0 1", "2.0", 2]))
    assert fed.column("labels") == ["\u00e9t\u00e9 1"] * 2 + ["2"] * 2


def test_labels_and_ids_are_passed_on():
    fed = Fed(*({**GOOD, "label": label, "id": n} for n, label in enumerate([" leak ", 3, 3.0, "", None, "unknown"])))
    assert fed.column("labels") == ["leak", "3", "3", None, None, None]
    assert fed.column("ids") == list(range(6))


@pytest.mark.parametrize(("payload", "cause"), BAD.items(), ids=range(len(BAD)))
def test_a_bad_message_is_rejected_with_its_cause(payload, cause):
    fed = Fed(GOOD, payload, GOOD)
    assert [type(item) for item in fed.taken] == [Samples, Rejected, Samples]
    assert cause in fed.causes[0]
    assert len(fed.causes[0]) < 300


def test_a_bad_reading_in_a_batch_is_named_by_its_id():
    fed = Fed([GOOD, {"id": "r7", "values": {"a": "x"}}, GOOD])
    assert len(fed.rows) == 2
    assert [(event.id, event.topic) for event in fed.of(Rejected)] == [("r7", "plant")]


@pytest.mark.parametrize(
    "payload",
    [
        lambda: b" " * (MAX_MESSAGE_BYTES + 1),
        lambda: b'{"values": [%b0]}' % (b"0," * 3_000_000),
        lambda: b"[%b{}]" % (b"{}," * 400_000),
        lambda: b"[%b{}]" % (b"{}," * 100_000),
        lambda: json.dumps({"values": [0] * 5000}).encode(),
    ],
)
def test_a_message_over_a_limit_is_refused_whole(payload):
    fed = Fed(payload())
    assert (fed.counts.rejected, fed.rows) == (1, [])


def test_features_come_from_the_first_readings():
    fed = Fed({"values": {"a": 1}}, *[GOOD] * 30, {"values": {"a": 1, "b": 2, "battery": 3}})
    assert fed.rows == [{"a": 1}] + [{"a": 1, "b": 2}] * 31


def test_a_late_key_is_taken_up_during_commissioning_and_reported_after_it():
    fed = Fed(*[{**GOOD, "label": "ok"}] * 30, *[{"values": {"a": 1, "c": 3}, "label": "ok"}] * 3)
    assert (fed.rows[-1], fed.of(UnusedKeys)) == ({"a": 1, "c": 3}, [])
    for _ in range(5):
        fed.send({"values": {"a": 1, "d": 4}}).restart()
    (event,) = fed.of(UnusedKeys)
    assert (event.keys, "sensor add" in event.cause, fed.intake.unused_keys) == (["d"], True, ("d",))
    fed.intake.adopt(["a", "b", "c", "d"])
    assert (fed.send({"values": {"a": 1, "d": 4}}).rows[-1], fed.intake.unused_keys) == ({"a": 1, "d": 4}, ())


@pytest.mark.parametrize("keys", [{}, {"join": True}])
def test_a_large_message_comes_in_small_pieces(keys):
    readings = [{"values": {f"s{n}": 1 for n in range(400)}}] + [{"values": {"s0": n}} for n in range(1500)]
    sizes = [piece.values.nbytes for piece in Fed(**keys).intake.take([message(readings)])]
    assert max(sizes) < 2**20 < 2**22 < sum(sizes)


def test_a_first_message_that_would_fill_too_many_cells_is_refused():
    fed = Fed([{"values": {f"s{n % 4000}": 1}} for n in range(5000)], join=True)
    assert (fed.rows, "cells" in fed.causes[0]) == ([], True)


def test_a_stray_first_message_does_not_block_the_sensor():
    fed = Fed({"values": [7]}, *[GOOD] * 5, aggregate="1s").until(T0 + 5)
    assert fed.rows == [{"a": 1, "b": 2}]
    assert Fed({"values": [7], "label": "x"}, *[GOOD] * 5).counts.rejected == 5


def test_named_features_are_picked_and_ordered():
    fed = Fed({"values": {"a": 1, "b": 2, "note": "hi"}}, {"values": [2, 1]}, {"values": {"z": 1}}, features=["b", "a"])
    assert fed.rows == [{"b": 2, "a": 1}] * 2
    assert "none of ['b', 'a']" in fed.causes[0]


def test_a_flood_is_counted_in_few_events():
    bad = list(BAD)[:20]
    fed = Fed(GOOD)
    fed.send(*(message(bad[n % 20] if n % 101 else GOOD, T0 + n / 1000) for n in range(1, 101_001))).until(T0 + 200)
    assert len(fed.rows) == 1001
    assert BURST <= len(fed.causes) <= BURST + 12
    assert fed.counts.rejected == sum(event.count for event in fed.of(Rejected)) == 100_000


def test_the_label_topic_labels_until_it_is_cleared():
    fed = Fed(label_topic="plant/label")
    for payload in (b"leak", b'{"label": "normal"}', b'"1"', b""):
        fed.send(message(payload, topic="plant/label")).restart().send(GOOD)
    assert fed.column("labels") == ["leak", "normal", "1", None]


def test_a_retained_label_teaches_only_a_new_stream():
    stale = message(b"normal", T0 + 5, "plant/label", retained=True)
    fed = Fed(stale, GOOD, label_topic="plant/label").restart().send(stale)
    assert (fed.intake.held_label, fed.intake.held_since, fed.causes) == ("normal", T0 + 5, [])
    fed.send(message(b"", topic="plant/label")).restart().send(stale, GOOD)
    assert (fed.column("labels"), fed.intake.held_label) == (["normal", None], None)
    assert "retained" in fed.causes[0]
    trained = Fed(label_topic="plant/label")
    trained.intake.adopt(["a", "b"])
    assert trained.send(stale, GOOD).column("labels") == [None]


def line(line_id, time, pixels):
    return struct.pack("<Qd", line_id, time) + pixels.tobytes()


def test_a_camera_line_keeps_its_bad_pixels_in_place():
    pixels = np.arange(12, dtype="<f4").reshape(4, 3)
    pixels[1], pixels[2, 0] = np.nan, np.inf
    fed = Fed(line(9, T0, pixels), line(9, T0, pixels), line(10, T0, pixels)[:-1], format="float32", bands=3)
    (samples,) = fed.of(Samples)
    assert samples.line
    assert samples.ids[0] == 9
    assert [len(row) for row in fed.rows] == [3, 0, 2, 3]
    assert fed.counts.duplicate == 1
    assert "12 bytes for each pixel" in fed.causes[0]


def test_obsolete_lines_are_skipped_and_counted():
    pixels = np.full((2, 3), 60000, "<u2")
    fed = Fed(format="uint16", bands=3, max_age="200ms")
    fed.send(line(1, T0 - 1, pixels), message(line(2, 0, pixels), waited=0.3), line(3, T0 - 0.1, pixels))
    assert fed.column("ids") == [3, 3]
    assert fed.rows[0]["x1"] == 60000
    assert fed.counts.obsolete == 2


def test_preview_shows_features_or_the_cause():
    shown = preview(config(), [message({**GOOD, "ts": T0, "id": 4}), message(b"{")])
    assert (shown[0].values, shown[0].time, shown[0].id) == ({"a": 1, "b": 2}, T0, 4)
    assert shown[1].problem == Fed(b"{").causes[0]


def test_preview_passes_over_what_a_joined_stream_does_not_want():
    messages = [message({"tem": 22.5, "hum": 53}), message({"batt": 50}), message(b"3")]
    assert [each.problem for each in preview(config(join=True, features=["tem", "hum"]), messages)] == [None]


KEYS = st.sampled_from(
    ["values", "ts", "label", "id", "value", "a", "b", "n", "v", "bn", "bt", "t", "metrics", "u", "s", "total", ""]
)
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6) | st.just("2026-01-01T00:00")
DOCUMENTS = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=8)
READINGS = st.fixed_dictionaries(
    {"values": st.dictionaries(KEYS, st.floats(), max_size=3) | st.lists(LEAVES, max_size=2)},
    optional={"ts": LEAVES, "id": LEAVES, "label": LEAVES},
)
PAYLOADS = st.binary(max_size=40) | (DOCUMENTS | READINGS).map(lambda document: json.dumps(document).encode())


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"aggregate": "1d", "timezone": "America/Santiago"},
        {"join": True},
        {"join": True, "aggregate": "1h"},
        {"features": ["a", "value"], "label_topic": "other"},
        {"join": True, "device_path": "id", "on_change": True, "counters": ["a"]},
        {"format": "float32", "bands": 2},
    ],
)
@given(st.lists(st.tuples(PAYLOADS, st.sampled_from(["plant", "other"])), max_size=12))
def test_no_payload_breaks_the_intake(keys, payloads):
    fed = Fed(*(message(payload, topic=topic) for payload, topic in payloads), **keys).restart().until(T0 + 10**6)
    for samples in fed.of(Samples):
        assert samples.values.shape == (len(samples), len(samples.features))
        assert not np.isinf(samples.values).any()
        assert np.isfinite(samples.times).all()
    msgspec.json.encode([fed.of(Rejected), fed.column("labels"), fed.column("ids")])


@pytest.mark.parametrize("odd", ["b", "pâté", 'a "b"', "a\\b", "key0", "values"])
@pytest.mark.parametrize("is_named", [False, True])
def test_known_keys_are_read_alike_in_any_order_and_company(odd, is_named):
    keys = {"features": {"first": "a", "second": odd}} if is_named else {}
    sent = [{"a": 1, odd: 2}, {odd: 4, "a": 3}, {"a": 5}, {"a": None, odd: 6}, {"a": "7", odd: 8}]
    one, other = keys.get("features", ("a", odd))
    rows = [{one: 1, other: 2}, {one: 3, other: 4}, {one: 5}, {other: 6}, {one: 7, other: 8}]
    readings = [{"values": values} for values in sent]
    assert Fed(*readings, readings[:2], readings, **keys).rows == rows + rows[:2] + rows
    late = Fed(*readings[:2], {"values": {"a": 1, odd: 2, "new": 3}}, **keys)
    assert late.rows[-1] == rows[0] | ({} if is_named else {"new": 3})
