"""The order in time that names give: numbers, numbered names, single letters and dates."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any

from pdo_fit.data.tables.text_column import TextColumn

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_MONTH = "|".join([*_MONTHS, "sept", *(month[:3] for month in _MONTHS)])
_GAP, _YEAR, _DAY = r"[\s,./_-]", r"(19\d\d|20\d\d)", r"(\d\d?)(?:st|nd|rd|th)?"
# Each way to write a date, with the meanings that its parts may have.
_DATES = {
    rf"{_YEAR}{_GAP}(\d\d?){_GAP}(\d\d?)": ["%Y %m %d"],
    rf"{_YEAR}(0\d|1[012])([0-3]\d)": ["%Y %m %d"],
    rf"(\d\d?){_GAP}(\d\d?){_GAP}{_YEAR}": ["%d %m %Y", "%m %d %Y"],
    rf"([0-3]\d)([0-3]\d){_YEAR}": ["%d %m %Y", "%m %d %Y"],
    r"(\d\d?)[/.](\d\d?)[/.](\d\d)": ["%d %m %y", "%m %d %y"],
    r"(\d\d?)-(\d\d?)-(\d\d)": ["%d %m %y", "%m %d %y", "%y %m %d"],
    rf"{_YEAR}{_GAP}?({_MONTH}){_GAP}?{_DAY}": ["%Y %b %d"],
    rf"{_DAY}{_GAP}?({_MONTH}){_GAP}*{_YEAR}": ["%d %b %Y"],
    rf"{_DAY}[ -]?({_MONTH})[ -]?(\d\d)": ["%d %b %y"],
    rf"({_MONTH}){_GAP}*{_DAY}{_GAP}+{_YEAR}": ["%b %d %Y"],
}
_PATTERNS = {re.compile(rf"(?<!\d){pattern}(?!\d)"): formats for pattern, formats in _DATES.items()}
# Beside these a number is no count, so that `24 h` and `1 week`, or `30 Mar` and `2 Apr`, do not sort.
_UNITS = re.compile(rf"{_MONTH}|min(ute)?s?|h|hrs?|hours?|d|days?|w|wks?|weeks?|m|mo|months?|y|yrs?|years?|am|pm")
# A date with no year or no day, such as `30/3`, `30.3.`, `30-03` or `03.2024`, does not sort as its numbers do.
_PART_OF_A_DATE = re.compile(
    rf"\d\d?/\d\d?|\d\d?\.\d\d?\.|(1[3-9]|2\d|3[01])[.-](0[1-9]|1[012])|\d\d?[/-]\d{{4}}|\d\d?\.{_YEAR}"
)
_CLOCK = re.compile(r"(?<![\d:.])(\d\d?)((?:[:.]\d\d){0,2})\s*([ap])m\b")
_SEQUENCES = [
    ["baseline", "pre", "pretest", "before", "mid", "during", "post", "posttest", "after", "followup"],
    ["first", "second", "third", "fourth", "fifth", "sixth"],
    ["one", "two", "three", "four", "five", "six"],
    ["practice", "training", "test", "retest"],
]
_CYCLES = [_MONTHS, [month[:3] for month in _MONTHS], _WEEKDAYS, [day[:3] for day in _WEEKDAYS]]


class Chronology:
    """The names of a study's sessions, blocks or files. One date such as 31/01/2024 shows how all are written."""

    def __init__(self, names: Iterable[str]) -> None:
        names = list(names)
        self._readings = _readings(names)
        cells = TextColumn.distinct(names)
        self._numbers = dict(zip(names, cells.numbers().tolist(), strict=True))

    def orders(self, names: Sequence[str]) -> list[list[str]]:
        """The orders that some of the names may be in: none if they are words, and two if dates are ambiguous."""
        if any(map(_PART_OF_A_DATE.fullmatch, names)):
            return []
        found = []
        for reading in self._readings or _readings(names):
            if all(reading[name] == name.casefold() and self._is_number(name) for name in names):
                order = _by_value(names, self._numbers)
            else:
                order = _by_parts(names, reading)
            if order and order not in found:
                found.append(order)
        return found

    def _is_number(self, name: str) -> bool:
        return not math.isnan(self._numbers[name])


def against_custom(names: Sequence[str]) -> list[str] | None:
    """The usual order of words such as `pre` and `post`, if they are not in it."""
    words = {name: re.sub(r"[\W_]+", "", name.casefold()) for name in names}
    # December may well come before January, so months count only where they stand as a sort by name would leave them.
    alphabetical = list(words.values()) == sorted(words.values())
    for sequence in [*_SEQUENCES, *_CYCLES] if alphabetical else _SEQUENCES:
        if all(word in sequence for word in words.values()):
            usual = sorted(names, key=lambda name: sequence.index(words[name]))
            return None if usual == list(names) else usual
    return None


def _readings(names: Sequence[str]) -> list[dict[str, str]]:
    """The names with their dates written year first, once for each way of reading that suits them all."""
    plain = {name: _CLOCK.sub(_in_24_hours, name.casefold()) for name in names}
    dated = [name for name in names if any(pattern.search(plain[name]) for pattern in _PATTERNS)]
    if not dated:
        return [plain]
    readings = []
    for pattern, formats in _PATTERNS.items():
        for form in formats:
            try:
                readings.append(plain | {name: _year_first(plain[name], pattern, form) for name in dated})
            except ValueError:
                continue
    return readings


def _in_24_hours(time: re.Match[str]) -> str:
    hour = int(time[1]) % 12 + (12 if time[3] == "p" else 0)
    return f"{hour}{time[2] or ':00'}"


def _year_first(text: str, pattern: re.Pattern[str], form: str) -> str:
    if not (found := pattern.search(text)):
        raise ValueError(text)
    parts = [part if part.isdigit() else part[:3] for part in found.groups()]
    date = datetime.strptime(" ".join(parts), form)
    return f"{text[: found.start()]} {date:%Y%m%d} {text[found.end() :]}"


def _by_value(names: Sequence[str], numbers: dict[str, float]) -> list[str] | None:
    if len({numbers[name] for name in names}) < len(names):
        return None
    return sorted(names, key=numbers.__getitem__)


def _by_parts(names: Sequence[str], reading: dict[str, str]) -> list[str] | None:
    """Sort names that first differ in a number or in a single letter."""
    texts = [reading[name] for name in names]
    parts = {name: _parts(reading[name]) for name in names}
    units = {frozenset(word for _, word in each if _UNITS.fullmatch(word)) for each in parts.values()}
    signs = {bool(re.search(r"[a-z ][-−]\d", text)) for text in texts}
    if len(units - {frozenset()}) > 1 and not all(len(each) == 1 for each in parts.values()):
        return None
    if len(signs) > 1:
        return None
    order = sorted(names, key=parts.__getitem__)
    return order if all(_comes_before(parts[one], parts[other]) for one, other in pairwise(order)) else None


def _parts(text: str) -> list[tuple[int, str]]:
    """Each number as `(number, "")`, and each word as `(-1, word)`."""
    return [(int(digits), "") if digits else (-1, word) for digits, word in re.findall(r"(\d{1,99})|([^\W\d_]+)", text)]


def _comes_before(one: list[Any], other: list[Any]) -> bool:
    for (number, word), (next_number, next_word) in zip(one, other, strict=False):
        if (number, word) != (next_number, next_word):
            return len(word) == len(next_word) <= 1
    # `test` comes before `test2`, but nothing says whether it comes before `test_practice`.
    return len(other) > len(one) and not other[len(one)][1]
