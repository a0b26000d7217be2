"""Numbers as spreadsheets write them: decimal commas, grouped thousands, and words for "no value"."""

import math
import re
from collections.abc import Iterable

from agent.errors import InputError
from agent.ingest.values import quoted, to_number

# What historians and spreadsheets put where a number should be.
_NO_VALUE = re.compile(
    r"[-\u2013\u2014?*]+|#[a-z/0]+[!?]?|\\n|n\.a\.|nil|missing|error|invalid|bad( .*)?"
    r"|no (data|sample|result|good data.*)|i/o timeout|comm fail|calc failed|intf shut|shutdown|scan off"
    r"|not connect(ed)?|pt created|(over|under) range",
    re.IGNORECASE,
)
_GROUPING_SPACE = re.compile(r"(?<=\d)[ '\u2019\u00a0\u202f](?=\d{3}(?!\d))")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")  # 1,234 is a fraction, or over a thousand
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?")
_FRACTION = re.compile(r"[-+]?\d*([.,])\d+(?:[eE][-+]?\d+)?")
_PLAIN = re.compile(r"-?\d{1,20}(\.\d+)?", re.ASCII)
_OTHER_MARK = {".": ",", ",": "."}


def _tidy(cell: str) -> str:
    return _GROUPING_SPACE.sub("", cell.strip().replace("\u2212", "-"))


def _evident_mark(cell: str) -> str | None:
    if _EITHER.fullmatch(cell):
        return None
    if grouped := _GROUPED.fullmatch(cell):
        return _OTHER_MARK[grouped[1]]
    fraction = _FRACTION.fullmatch(cell)
    return fraction[1] if fraction else None


class Numbers:
    """Reads the cells of one file, whose first cells show which decimal mark it uses."""

    def __init__(self, cells: Iterable[str], delimiter: str) -> None:
        tidied = {_tidy(cell) for cell in cells}
        self._marks = {mark for cell in tidied if (mark := _evident_mark(cell))}
        if not self._marks and delimiter == ";" and any(_EITHER.fullmatch(cell) and "," in cell for cell in tidied):
            self._marks = {","}  # semicolons are used because the comma is taken
        self.mark = "," if self._marks == {","} else "."

    def read(self, cell: str, column: str) -> float:
        text = _tidy(cell)
        if _NO_VALUE.fullmatch(text):
            return math.nan
        if either := _EITHER.fullmatch(text):
            if not self._marks and either[1] == ",":
                raise InputError(f"{quoted(column)} is {quoted(cell)}, a fraction or thousands: save it with no comma")
            mark = either[1] if either[1] in self._marks else self.mark
        elif (mark := _evident_mark(text) or "") and not self._marks:
            self._marks = {mark}
        return to_number(text.replace(_OTHER_MARK[mark], "").replace(mark, ".") if mark else text, column)

    def is_number(self, cell: str) -> bool:
        return self.kind(cell) == "number"

    def kind(self, cell: str) -> str:
        """`number`, `empty` or `text`."""
        if self._marks and _PLAIN.fullmatch(cell):
            return "number"
        try:
            return "number" if _EITHER.fullmatch(cell) or not math.isnan(self.read(cell, "")) else "empty"
        except InputError:
            return "text"
