"""Runs each recipe of docs/sensors.md: a config, the messages, and after `=>` the sample that they make."""

import re
import tomllib
from pathlib import Path

import msgspec
import pytest

from agent.config.stream import StreamConfig
from agent.ingest.intake import Intake
from agent.ingest.routing import Router
from agent.ingest.times import iso
from agent.samples import Samples
from tests.ingest.helpers import T0, message

PAGE = (Path(__file__).parents[2] / "docs/sensors.md").read_text()
RECIPES = re.findall(r"```toml\n([^`]*)```\s*```text\n([^`]*)```", PAGE)


def test_every_config_on_the_page_is_run():
    assert len(RECIPES) == PAGE.count("```toml") - 1 >= 10  # the camera's payload is binary, and is tested below


@pytest.mark.parametrize(("settings", "traffic"), RECIPES, ids=[re.search(r"\.(\w+)", text)[1] for text, _ in RECIPES])
def test_recipe(settings, traffic):
    streams = msgspec.convert(tomllib.loads(settings)["streams"], dict[str, StreamConfig])
    router, intakes, made = Router(streams), {}, []
    lines = traffic.replace("\n  ", " ").splitlines()
    for topic, payload in (line.split(" ", 1) for line in lines if not line.startswith("=>")):
        ((name, share),) = router.share(topic, payload.encode())
        intake = intakes.setdefault(name, Intake(streams[router.parent(name)]))
        for samples in intake.take([message(share, T0 + 86400, topic)]):
            assert isinstance(samples, Samples), samples
            for row, time in enumerate(samples.times):
                words = [f"{key}={value:g}" for key, value in zip(samples.features, samples.values[row], strict=True)]
                words += [f"at {'arrival' if 0 <= time - T0 - 86400 < 0.001 else iso(time)}"]
                words += [f"labelled {samples.labels[row]}"] if samples.labels and samples.labels[row] else []
                made.append(f"=> {name}: {' '.join(words)}")
    assert made == [line for line in lines if line.startswith("=>")]


def test_camera_recipe():
    settings, code = re.search(r"```toml\n([^`]*)```\s*```python\n([^`]*)```", PAGE).groups()
    (config,) = msgspec.convert(tomllib.loads(settings)["streams"], dict[str, StreamConfig]).values()
    example = {}
    exec(code, example)
    (samples,) = Intake(config).take([message(example["payload"], example["taken"])])
    assert (samples.values == example["pixels"]).all()
    assert samples.ids[0] == example["line_id"]
