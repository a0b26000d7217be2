import csv
import json
import re

import msgspec
import numpy as np
import pytest
from click.testing import CliRunner

from agent.commands import main
from agent.evaluation.run import default_config, evaluate_arrays
from agent.messages.commands import Response
from agent.pipeline import Pipeline
from agent.stream.outputs import Predictions
from agent.worker.inline import run_job
from tests.ingest.helpers import DAY, HOUR, T0, drifting, message
from tests.ingest.test_messages import BAD


def write(path, values, labels, step=DAY):
    with path.open("w", newline="") as file:
        rows = [
            [T0 + n * step, *row, label] for n, (row, label) in enumerate(zip(values.tolist(), labels, strict=True))
        ]
        csv.writer(file).writerows([["ts", *"abcd", "label"], *rows])
    return path


def readings(values, labels, labelled, step=DAY):
    return [
        {
            "ts": T0 + n * step,
            "values": dict(zip("abcd", row, strict=True)),
            "label": labels[n] if n < labelled else None,
        }
        for n, row in enumerate(values.tolist())
    ]


def evaluate(*arguments, code=0):
    result = CliRunner().invoke(main, ["evaluate", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def sheet(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def two_modes():
    """Two labelled modes far apart, then the first one again with no labels."""
    values, labels = drifting(400)
    values[120:260] += [60, -60, 30, 0]
    return values, [label if n < 50 or 120 <= n < 180 else "" for n, label in enumerate(labels)]


def test_the_figures_are_those_of_the_predictions(tmp_path):
    values, labels = drifting(300)
    labels[100:110] = ["rare"] * 10
    values[200] += 100
    path = write(tmp_path / "in.csv", values, labels)
    figures = json.loads(evaluate(path, "--labelled", 50, "--predictions", tmp_path / "out", "--json"))
    rows = sheet(tmp_path / "out/in.csv")
    assert [int(row["seq"]) for row in rows] == list(range(300))
    assert (rows[0]["label"], rows[0]["nearest"], rows[0]["model"]) == ("unknown", "", "")
    given = np.array([row["label"] for row in rows[50:]])
    assert (
        figures["accuracy"] == np.mean(given == ["unknown" if name == "rare" else name for name in labels[50:]]) > 0.9
    )
    assert figures["unknown_share"] == np.mean(given == "unknown") > 0
    assert figures["recall"]["rare"] == 0
    assert f"accuracy  {figures['accuracy']:.4f}" in evaluate(path, "--labelled", 50)
    result = evaluate_arrays(values, labels, 50, times=T0 + DAY * np.arange(300))
    assert (result.label[50:].tolist(), result.accuracy) == (given.tolist(), figures["accuracy"])


def test_hidden_labels_never_reach_the_learner_and_files_start_afresh(tmp_path):
    values, labels = drifting(200)
    paths = [write(tmp_path / "a.csv", values, labels), write(tmp_path / "b.csv", values, labels[:50] + ["x"] * 150)]
    assert "over 2 files" in evaluate(*paths, "--labelled", 50, "--predictions", tmp_path / "out")
    first, second = ([{**row, "truth": ""} for row in sheet(tmp_path / "out" / path.name)] for path in paths)
    assert first == second


def test_an_input_is_never_overwritten(tmp_path):
    path = write(tmp_path / "in.csv", *drifting(5))
    assert "would be overwritten" in evaluate(path, "--predictions", tmp_path, code=1)
    assert "No such file" in evaluate(tmp_path / "absent.csv", code=1)


def test_labels_stay_text_in_the_report_and_the_sheet(tmp_path):
    values, labels = drifting(200)
    labels = [{"normal": "<script>alert(1)</script>", "leak": "=1+1"}[label] for label in labels]
    path = write(tmp_path / "in.csv", values, labels)
    evaluate(path, "--labelled", 50, "--predictions", tmp_path / "out", "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert not re.search(r"<script|src=|href=|url\(|nan", page)
    assert "'=1+1" in {row["label"] for row in sheet(tmp_path / "out/in.csv")}


@pytest.mark.parametrize(("settings", "step", "per_sample"), [("", DAY, 1), ('aggregate = "1d"', 8 * HOUR, 3)])
def test_the_daemon_gives_identical_predictions(tmp_path, broker, new_daemon, new_probe, settings, step, per_sample):
    values, labels = two_modes()
    values, labels = values.repeat(per_sample, axis=0), np.repeat(labels, per_sample).tolist()
    values[300, 1] = np.nan
    daemon = new_daemon(broker.config.url, f'[streams.plant]\ntopic = "sensors/plant"\n{settings}').start()
    probe = new_probe(broker.config)
    sent = readings(values, labels, len(labels), step)
    probe.publish("sensors/plant", *sent[:150], b"{oops", sent[150:200], *sent[190:])

    path = write(tmp_path / "in.csv", values, labels, step)
    figures = json.loads(evaluate(path, "-c", daemon.config_path, "--predictions", tmp_path / "out", "--json"))
    assert figures["swaps"] >= 2
    expected = sheet(tmp_path / "out/in.csv")[:399]  # the daemon keeps the last period open
    for published, row in zip(probe.wait("plant/prediction", 399), expected, strict=False):
        assert [str(published[key] or "") for key in ("ts", "label", "nearest", "model")] == [
            row[key] for key in ("ts", "label", "nearest", "model")
        ]
        assert (published["seq"], published["learned"]) == (int(row["seq"]), row["learned"] == "true")
        assert published["certainty"] == pytest.approx(float(row["certainty"]), abs=6e-4)
    assert "not valid JSON" in probe.event("rejected")["cause"]


def predicted(batches, restart=False):
    config, outputs = default_config(), []
    pipeline = Pipeline("plant", config)
    for batch in batches:
        outputs += pipeline.take(batch)
        while True:
            pipeline = Pipeline("plant", config, pipeline.checkpoint()) if restart else pipeline
            if pipeline.job is None:
                break
            outputs += pipeline.answer(run_job(pipeline.job))
    return [prediction for output in outputs if isinstance(output, Predictions) for prediction in output.messages()]


def test_bad_messages_batches_and_restarts_leave_the_predictions_unchanged():
    good = [message(reading) for reading in readings(*two_modes(), 400)]
    bad = [message(payload.replace(b"[1, 2]", b"[1, 2, 3, 4]")) for payload in list(BAD)[:-2]]
    clean = predicted([[one] for one in good])
    assert len(clean) == 400
    assert predicted([[one, *bad] for one in good]) == clean
    assert predicted([[*good[:137], bad[0], *good[137:270], bad[0], *good[270:]], good[:9]], restart=True) == clean


@pytest.mark.parametrize(
    ("payload", "echoed"), [(b"{", None), (b'{"id": 7, "type": "explode"}', 7), (b"[" * 9999, None)]
)
def test_a_bad_command_is_answered(payload, echoed):
    (response,) = Pipeline("plant", default_config()).command(payload)
    assert response == Response(id=echoed, ok=False, message=response.message)


def settle(pipeline):
    while pipeline.job:
        pipeline.answer(run_job(pipeline.job))


def test_a_sensor_added_by_command_gets_through():
    pipeline = Pipeline("plant", default_config())
    list(pipeline.take([message(reading) for reading in readings(*drifting(30), 30)]))
    settle(pipeline)
    pipeline.command(msgspec.json.encode({"id": 1, "type": "sensor_add", "sensor": "e"}))
    settle(pipeline)
    outputs = list(pipeline.take([message({"values": dict.fromkeys("abcdef", 1)})]))
    assert (outputs[0].features, outputs[0].missing_at(0)) == (tuple("abcde"), ())


def with_faults(path):
    """Daily rows: a plain fault, a false alarm, and a fault that no sensor shows."""
    values, labels = np.random.default_rng(0).normal(size=(700, 4)), ["normal"] * 700
    values[202:240, 0] += 30
    values[400:410, 1] += 30
    values[300, 2] = np.nan
    labels[200:240], labels[600:620] = ["fault"] * 40, ["fault"] * 20
    return write(path, values, labels)


def test_unknown_is_right_for_a_class_that_was_never_labelled(tmp_path):
    path = with_faults(tmp_path / "in.csv")
    figures = json.loads(evaluate(path, "--labelled", 100, "--predictions", tmp_path / "out", "--json"))
    rows, found = sheet(tmp_path / "out/in.csv"), figures["detection"]
    alarm, fault = np.array([(row["label"] == "unknown", row["truth"] == "fault") for row in rows[100:]]).T
    assert figures["accuracy"] == pytest.approx(np.mean(alarm == fault))
    assert found["f1"] == pytest.approx(2 * (alarm & fault).sum() / (alarm.sum() + fault.sum()))
    assert (found["faults"], found["found"], found["false_events"]) == (2, 1, 1)
    assert (found["median_delay_samples"], found["median_delay_seconds"]) == (4, 4 * DAY)
    assert found["false_events_a_month"] == pytest.approx(30.44 / 540)
    assert (rows[210]["deviating"], rows[300]["missing"], rows[150]["deviating"]) == ("a", "c", "")
    published = [json.loads(line) for line in (tmp_path / "out/in.events.jsonl").read_text().splitlines()]
    assert [event["seq"] for event in published if event["type"] == "unknown_started"] == [204, 402]
    assert "1 of 2 found" in evaluate(path, "--labelled", 100)


def test_a_file_with_no_labels_gets_them_as_train_gives_them(tmp_path):
    values = np.random.default_rng(0).normal(size=(300, 4))
    values[250:] += 20
    path = write(tmp_path / "in.csv", values, [""] * 300)
    figures = json.loads(evaluate(path, "--label", "normal", "--to", int(T0 + 99 * DAY), "--json").splitlines()[0])
    assert figures["scored"] == 0 and figures["unknown_share"] == pytest.approx(50 / 200, abs=0.02)
    assert "add it" in evaluate(path, "--to", "2026-01-01", code=1)


def test_it_says_when_a_stream_is_smooth_or_learns_from_labels_only(tmp_path):
    values, labels = drifting(300)
    assert "is smooth" not in evaluate(write(tmp_path / "a.csv", values, labels), "--labelled", 100)
    smooth = np.random.default_rng(0).normal(size=(300, 4)).cumsum(axis=0)
    said = evaluate(path := write(tmp_path / "b.csv", smooth, labels), "--labelled", 100)
    assert "is smooth" in said and "self-labelling was off" not in said
    figures = json.loads(evaluate(path, "--labelled", 100, "--json").splitlines()[0])
    assert figures["smooth"] and figures["self_labelling"]
    (config := tmp_path / "c.toml").write_text('gateway = "g"\n[streams.a]\ntopic = "a"\nlearner.method = "none"')
    said = evaluate(path, "--labelled", 100, "-c", config)
    assert "self-labelling was off" in said and "is smooth" not in said
