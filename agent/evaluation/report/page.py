"""The page, and the section for a daemon's stream. The templates escape all that they are given."""

import functools
from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from agent.config.durations import spoken
from agent.config.stream import StreamConfig
from agent.evaluation.report.axis import Axis
from agent.evaluation.report.cause_map import GOOD_FIT
from agent.evaluation.report.happenings import Happenings, label_strips
from agent.evaluation.report.plot import Frame
from agent.evaluation.report.spectra import Spectra
from agent.stream.story import Story
from agent.text import printable


def _shown(value: object) -> object:
    return printable(value) if type(value) is str else value


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "thousands": "{:,}".format,
        "spoken": spoken,
        "percent": "{:.1%}".format,
        "signed": lambda number: f"{float(f'{number:.3g}'):+g}" if number == number else "",
    }
    environment.tests["good"] = lambda match: match.fit >= GOOD_FIT
    return environment


def render(template: str, **context: Any) -> Markup:
    return Markup(_templates().get_template(template).render(context))


def page(title: str, sections: Sequence[Markup]) -> str:
    return render("page.html", title=title, sections=sections)


def story_parts(story: Story, config: StreamConfig, colours: dict[str, str]) -> dict[str, Any]:
    """What `story.html` draws. The story must have a sample."""
    axis = Axis(story, config.timezone, is_camera=bool(config.bands))
    start, stop = float(axis.places[0]), float(axis.places[-1])
    frame = Frame.of(start, stop, axis.ticks(start, stop))
    return {
        "story": story,
        "axis": axis,
        "frame": frame,
        "happenings": None if config.bands else Happenings(story, config, axis),
        "spectra": Spectra(story, colours) if story.spectra else None,
        "unknown_pixels": label_strips(story, axis, frame)[:1] if config.bands else [],
    }


def change_tiles(story: Story) -> dict[str, str]:
    counts = {"Changes": len(story.changes), "Still open": sum(each.cause is None for each in story.changes)}
    return {name: f"{count:,}" for name, count in counts.items() if count}


def stream_section(name: str, story: Story, config: StreamConfig) -> Markup:
    tiles = {"Latest prediction": story.state.label} if story.state else {}
    if unknown := np.mean(story.samples.unknown):
        tiles["Unknown"] = f"{unknown:.1%}"
    if story.state and story.state.model:
        tiles["Model"] = story.state.model
    return render("stream.html", name=name, tiles=tiles | change_tiles(story), **story_parts(story, config, {}))
