"""A column of text, and what its cells mean. Work is done once for each distinct text, never for each row."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

_EMPTY = {"", "na", "n/a", "<na>", "nan", "nat", "null", "undefined", ".", "-", "–", "—"}
_EMPTY |= {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?"}  # a spreadsheet's errors
_TRUTH = {"1": 1.0, "true": 1.0, "yes": 1.0, "y": 1.0, "0": 0.0, "false": 0.0, "no": 0.0, "n": 0.0}
_PLAIN = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
_COMMA = re.compile(r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?")
# One mark before three digits, which may be a decimal mark or a thousands mark.
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([., '’])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")
_GENOTYPE = re.compile(r"(?:([a-z])/?\1)+", re.IGNORECASE)


def column_name(text: object) -> str:
    """The name under which a column is kept: `Dose (mg/kg)` becomes `dose_mg_kg`."""
    return re.sub(r"\W+", "_", unicodedata.normalize("NFKC", str(text)).lower()).strip("_")


def spelling(text: object) -> str:
    """What all spellings of one column's name share, such as `Cue Cost`, `cueCost` and `cue_cost`."""
    return column_name(text).replace("_", "")


def as_text(value: Any) -> str:
    """A value as a file would hold it."""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    return str(value)


def is_empty(text: str) -> bool:
    return len(text) < 10 and text.lower() in _EMPTY


def code(value: Any) -> str:
    """What all spellings of one code share: `Cue left` and `cue_left`; `3`, `3.0` and `3,0`; `true` and `1`."""
    text = folded(as_text(value)).replace("−", "-")
    if _PLAIN.fullmatch(text) or (_COMMA.fullmatch(text) and not _EITHER.fullmatch(text)):
        return as_text(float(text.replace(",", ".")) + 0.0)
    return {"true": "1", "false": "0"}.get(text) or re.sub(r"(?<=\w)[\s_-]+(?=\w)", "_", text)


def natural(text: str) -> tuple[list[Any], str]:
    """A sort key that puts `p2` before `p10`."""
    parts = re.split(r"(\d{1,100})", text.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], text


def shows_decimal(mark: str, texts: Iterable[str]) -> bool:
    """Whether some text is a number in which `mark` can only be the decimal mark."""
    decimal = re.compile(rf"[+-]?(?:\d*|\d{{1,3}}(?:(?!\{mark})[., '’]\d{{3}})+)\{mark}\d+(?:[eE][+-]?\d+)?")
    return any(mark in text and decimal.fullmatch(text) and not _EITHER.fullmatch(text) for text in texts)


def is_ambiguous(text: str) -> bool:
    return bool(_EITHER.fullmatch(text))


def folded(text: str) -> str:
    """What texts that differ only in case or spaces share."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _number(text: str, decimal_comma: bool) -> float:
    if _PLAIN.fullmatch(text):
        return float(text)
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    text = re.sub(r"^([+-]?)[$€£¥] ?| ?[$€£¥]$", r"\1", text)
    if text.endswith("%"):
        return _number(text[:-1].rstrip(" %"), decimal_comma) / 100
    if "," in text and _EITHER.fullmatch(text) and not decimal_comma:
        return np.nan
    if _PLAIN.fullmatch(text) or _COMMA.fullmatch(text):
        return float(text.replace(",", "."))
    if grouped := _GROUPED.fullmatch(text):
        return float(f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}")
    return np.nan


@dataclass(frozen=True)
class TextColumn:
    """A column: row `i` holds `texts[codes[i]]`.

    Attributes:
        decimal_comma: The file shows that its decimal mark is a comma, so that `1,250` is not over a thousand.
        values: What each text stands for, where the source had types: an array of floats, or a pandas Categorical.
    """

    codes: np.ndarray
    texts: np.ndarray
    decimal_comma: bool = False
    values: Any = None

    @classmethod
    def of(cls, codes: np.ndarray, texts: Iterable[str], decimal_comma: bool = False) -> "TextColumn":
        """A column from texts that may repeat. The code -1 is an empty cell."""
        merged, distinct = pd.factorize(np.array([*texts, ""], object))
        return cls(merged.astype(np.min_scalar_type(-len(merged) - 1))[codes], distinct, decimal_comma)

    @classmethod
    def distinct(cls, texts: Sequence[str]) -> "TextColumn":
        """A column with one row for each text."""
        return cls.of(np.arange(len(texts)), texts)

    @classmethod
    def of_numbers(cls, column: pd.Series) -> "TextColumn":
        codes, distinct = pd.factorize(column)
        numbers = np.asarray(distinct)
        texts = np.array([*map(as_text, numbers if numbers.dtype.itemsize < 8 else numbers.tolist()), ""], object)
        # A float32 holds 0.1 only roughly, and prints as the number that was meant.
        values = (texts[:-1] if numbers.dtype.itemsize < 8 else numbers).astype(float)
        codes = np.where(codes < 0, len(numbers), codes).astype(np.min_scalar_type(-len(texts) - 1))
        return cls(codes, texts, values=np.append(values, np.nan))

    @classmethod
    def of_categories(cls, column: pd.Categorical) -> "TextColumn":
        texts = np.array([*(as_text(each).strip() for each in column.categories), ""], object)
        values = pd.Categorical.from_codes([*range(len(texts) - 1), -1], dtype=column.dtype)
        return cls(np.where(column.codes < 0, len(texts) - 1, column.codes.astype(np.int32)), texts, values=values)

    @classmethod
    def constant(cls, text: str, size: int) -> "TextColumn":
        return cls.of(np.zeros(size, np.int8), [text])

    @classmethod
    def joined(cls, parts: Sequence["TextColumn"]) -> "TextColumn":
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *(len(part.texts) for part in parts[:-1])], dtype=np.int32)
        codes = np.concatenate([part.codes + start for part, start in zip(parts, starts, strict=True)])
        comma = all(part.decimal_comma or not any("," in text for text in part.texts) for part in parts)
        comma &= any(part.decimal_comma for part in parts)
        return cls.of(codes, np.concatenate([part.texts for part in parts]), comma)

    def __getitem__(self, row: int) -> str:
        return self.texts[self.codes[row]]

    def take(self, rows: np.ndarray | slice) -> "TextColumn":
        return replace(self, codes=self.codes[rows])

    def pick(self, rows: np.ndarray) -> "TextColumn":
        """Like `take`, but the row -1 gives an empty cell."""
        if self.values is not None:
            return replace(self, codes=np.where(rows < 0, len(self.texts) - 1, self.codes[rows]))
        return TextColumn.of(np.where(rows < 0, -1, self.codes[rows]), self.texts, self.decimal_comma)

    def each(self, function: Callable[[str], Any], dtype: Any) -> np.ndarray:
        """`function` of every row's text."""
        return np.fromiter(map(function, self.texts), dtype, len(self.texts))[self.codes]

    def rewritten(self, function: Callable[[str], str]) -> "TextColumn":
        return TextColumn.of(self.codes, map(function, self.texts), self.decimal_comma)

    def renamed(self, function: Callable[[str], str]) -> "TextColumn":
        """Like `rewritten`, but a category stays one, in the same order."""
        if not isinstance(self.values, pd.Categorical):
            return self.rewritten(function)
        names = [function(text) or None for text in self.texts]
        categories = list(dict.fromkeys(filter(None, names)))
        return TextColumn.of_categories(pd.Categorical(names, categories, self.values.ordered).take(self.codes))

    def holds_genotypes(self) -> bool:
        """Whether case tells levels apart, as in `AA`, `Aa` and `aa`."""
        genotypes = [text for text in self.texts[:100] if len(text) < 20 and _GENOTYPE.fullmatch(text)]
        mixed = {text.lower() for text in genotypes if not (text.isupper() or text.islower())}
        return sum(text.lower() in mixed for text in genotypes) > len(mixed)

    def coder(self) -> Callable[[str], str]:
        """What to compare this column's cells by, with the codes that a user gives for them."""
        return str if self.holds_genotypes() else code

    def blank(self) -> np.ndarray:
        """Which cells hold no text at all."""
        return (self.texts == "")[self.codes]

    def empty(self) -> np.ndarray:
        """Which cells are blank, or say that there is no value."""
        return self.each(is_empty, bool)

    def numbers(self) -> np.ndarray:
        """Each cell's number, or NaN where it holds none or could be either of two."""
        if isinstance(self.values, np.ndarray):
            return self.values[self.codes]
        point = shows_decimal(".", self.texts)
        comma = shows_decimal(",", self.texts) or (self.decimal_comma and not point)
        values = np.array([_number(text, comma and not point) for text in self.texts])
        if comma:
            values[["." in text and is_ambiguous(text) for text in self.texts]] = np.nan
        return values[self.codes]

    def truths(self) -> np.ndarray:
        """1 or 0 for each yes or no, however it is spelt, and NaN for anything else."""
        return self.each(lambda text: _TRUTH.get(code(text), np.nan), float)

    def numbers_or_truths(self) -> np.ndarray:
        """`numbers`, with 1 for a yes and 0 for a no."""
        numbers = self.numbers()
        return np.where(np.isnan(numbers), self.truths(), numbers)

    def amounts(self) -> np.ndarray:
        """`numbers_or_truths`, but NaN for a `1.250` among whole numbers, as amounts often have thousands marks."""
        values = self.numbers_or_truths()
        among_whole = any(text.lstrip("+-").isdigit() for text in self.texts) and not shows_decimal(".", self.texts)
        if self.values is None and among_whole:
            values[self.each(lambda text: "." in text and is_ambiguous(text), bool)] = np.nan
        return values

    def levels(self) -> "TextColumn":
        """The column with one spelling, the commonest, of texts that differ in case or spaces; in natural order."""
        counts = np.bincount(self.codes, minlength=len(self.texts))
        used = self.texts[counts > 0]
        shared = {text: folded(text) for text in used}
        chosen: dict[str, str] = {}
        for _, text in sorted(zip(counts[counts > 0].tolist(), used, strict=True), reverse=True):
            chosen.setdefault(shared[text], text)
        texts = sorted(chosen.values(), key=natural)
        place = {shared[text]: rank for rank, text in enumerate(texts)}
        ranks = np.array([place.get(shared.get(text, ""), 0) for text in self.texts], np.int32)
        return TextColumn(ranks[self.codes], np.array(texts, object))

    def case_variants(self) -> list[list[str]]:
        """Each set of texts that differ only in their capitals, and that `levels` would make one."""
        spellings: dict[str, set[str]] = {}
        for text in self.texts[np.unique(self.codes)]:
            if not is_empty(text):
                spellings.setdefault(folded(text), set()).add(" ".join(text.split()))
        return [sorted(each) for each in spellings.values() if len(each) > 1]

    def strings(self) -> Any:
        """The column as a pandas array, with NaN for a blank."""
        return pd.array([text or None for text in self.texts], dtype="str").take(self.codes)

    def typed(self) -> Any:
        """Floats if every filled cell is a number, and otherwise text; NaN where empty. A category stays one."""
        if self.values is not None:
            return self.values.take(self.codes)
        numbers = self.numbers()
        others = self.texts[np.unique(self.codes[np.isnan(numbers)])]
        if all(map(is_empty, others)):
            return numbers
        filled = self.rewritten(lambda text: "" if is_empty(text) else text)
        return (filled if filled.holds_genotypes() else filled.levels()).strings()


def groups(columns: Iterable[Any], size: int) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct rows of some columns as they appear: each row's group, and each group's first row."""
    group, bound = np.zeros(size, np.int64), 1
    for column in columns:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        if bound * len(distinct) >= 2**62:
            group, bound = pd.factorize(group)[0], size
        group, bound = group * len(distinct) + codes, bound * len(distinct)
    group = pd.factorize(group)[0]
    return group, np.flatnonzero(np.diff(np.maximum.accumulate(group), prepend=-1))
