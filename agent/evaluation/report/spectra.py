"""A camera's part of a report: the classes' spectra, and those of `unknown` pixels against the nearest class."""

from typing import NamedTuple

import numpy as np

from agent.evaluation.class_map import colour
from agent.evaluation.report.axis import multiples, round_spacing
from agent.evaluation.report.plot import Frame, Plot
from agent.stream.story import Story, mean_of

_MOST_CLASSES, _MOST_UNKNOWN = 16, 3


class Key(NamedTuple):
    name: str
    colour: str
    pixels: int


class Spectra:
    def __init__(self, story: Story, colours: dict[str, str]) -> None:
        """`colours` are those of the class map, if there is one."""
        bands, largest = np.arange(len(story.features)), sorted(story.spectra, key=lambda each: -each.pixels)
        ticks = multiples(round_spacing(max(bands[-1] / 7, 1)), 0, bands[-1])
        self.frame = Frame.of(0, float(bands[-1]), [(band, f"{band:g}") for band in ticks])
        pixels = {each.nearest: each.pixels for each in largest if not each.is_unknown}
        means = story.centres | {
            each.nearest: mean_of(each.sums, each.counts) for each in largest if not each.is_unknown
        }
        colours = {name: f"#{colour(code).hex()}" for code, name in enumerate(means)} | colours
        shown = sorted(means, key=lambda name: -pixels.get(name, 0))[:_MOST_CLASSES]
        self.keys = [Key(name, colours[name], pixels.get(name, 0)) for name in shown]
        strangers = [each for each in largest if each.is_unknown and each.nearest in means][:_MOST_UNKNOWN]
        found = [mean_of(each.sums, each.counts) for each in strangers]
        self.classes = Plot.around("Mean spectra", self.frame, np.array([*(means[name] for name in shown), *found]))
        for name in shown:
            self.classes.line(bands, means[name], "", colours[name])
        self.unknown: list[Plot] = []
        for each, mean in zip(strangers, found, strict=True):
            self.classes.line(bands, mean, "stranger")
            offsets = mean - means[each.nearest]
            remark = f"{each.pixels:,} pixels, furthest off in band {np.nan_to_num(np.abs(offsets)).argmax()}"
            plot = Plot.around(f"Nearest to {each.nearest}", self.frame, np.append(offsets, [0, 0]), remark)
            plot.line(bands, np.zeros(len(bands)), "expected")
            plot.line(bands, offsets, "reading")
            self.unknown.append(plot)
