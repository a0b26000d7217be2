"""The classes of a cube's pixels as a picture, with a row for each line."""

import colorsys
import io

import numpy as np

from agent.evaluation.trial import NONE
from agent.ingest.formats.envi import from_extra

_COLOURS = 256
_GOLDEN_TURN = 0.381966  # of the hues, so that however many classes there are, they lie far apart
_TONES = ((0.85, 0.95), (0.4, 1.0), (0.85, 0.6))  # saturation and value


def colour(code: int) -> bytes:
    """Red, green and blue of a class, by its code. Black for none."""
    if code == NONE:
        return bytes(3)
    shade = colorsys.hsv_to_rgb(0.58 + code * _GOLDEN_TURN, *_TONES[code % len(_TONES)])
    return bytes(round(255 * part) for part in shade)


class ClassMap:
    """It keeps a byte for each pixel."""

    def __init__(self, width: int) -> None:
        self._pillow = from_extra("PIL.Image")
        self._width, self._pixels = width, bytearray()
        self.codes: set[int] = set()

    def add(self, codes: np.ndarray) -> None:
        self._pixels += (codes - NONE).clip(max=_COLOURS - 1).astype(np.uint8).tobytes()
        self.codes.update(np.unique(codes).tolist())

    def png(self) -> bytes:
        size, file = (self._width, len(self._pixels) // self._width), io.BytesIO()
        picture = self._pillow.frombytes("P", size, self._pixels)
        picture.putpalette(b"".join(colour(index + NONE) for index in range(_COLOURS)))
        picture.save(file, "PNG")
        return file.getvalue()
