"""Rows of JSON, JSON Lines and CSV files, which know where they are when a field is wrong."""

import csv
import io
import json
import reprlib
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from llava3d_ros.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Row:
    fields: dict[str, Any]
    place: str
    """Such as "val.json, index 12"."""

    def __post_init__(self) -> None:
        if not isinstance(self.fields, dict):
            raise self.error(f"expected named fields; got {reprlib.repr(self.fields)}")

    def __contains__(self, name: str) -> bool:
        return self.fields.get(name) not in (None, "")

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.place}: {problem}.")

    def get(self, name: str, convert: Callable[[Any], T], expected: str) -> T:
        """`convert` raises `TypeError` or `ValueError` for a value that is not as `expected`."""
        if name not in self.fields:
            raise self.error(f"there is no {name!r} among {reprlib.repr(list(self.fields))}")
        try:
            return convert(self.fields[name])
        except (TypeError, ValueError) as error:
            value = reprlib.repr(self.fields[name])
            raise self.error(f"{name!r} must be {expected}; got {value}") from error

    def text(self, name: str) -> str:
        return self.get(name, _text, "text that is not blank")

    def texts(self, name: str) -> tuple[str, ...]:
        return self.get(name, _each(_text), "a list of texts")

    def number(self, name: str) -> float:
        return self.get(name, lambda value: _finite(value).item(), "a number")

    def integer(self, name: str) -> int:
        return self.get(name, _integer, "a whole number")

    def integers(self, name: str) -> tuple[int, ...]:
        return self.get(name, _each(_integer), "a list of whole numbers")

    def flag(self, name: str) -> bool:
        return self.get(
            name, lambda value: bool(_FLAGS.index(_text(value).lower()) % 2), "true or false"
        )

    def box(self) -> np.ndarray:
        """(6,): the row's `center` and `size`."""
        box = np.concatenate([self.get(name, _point, "3 numbers") for name in ("center", "size")])
        if (box[3:] < 0).any():
            raise self.error(f"'size' must not be negative; got {box[3:].tolist()}")
        return box

    def numbers(self, name: str, keys: Sequence[str]) -> np.ndarray:
        """From a field such as {"x": 1, "y": 2}."""
        expected = f"numbers named {', '.join(keys)}"
        return self.get(name, lambda value: _finite([dict(value).get(k) for k in keys]), expected)

    def rows(self, name: str) -> list["Row"]:
        return _listed(self.get(name, _each(lambda row: row), "a list"), f"{self.place}, {name}")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {path} as UTF-8 text: {error}.") from error


def json_object(path: Path) -> Row:
    return Row(_parsed(read_text(path), str(path)), str(path))


def json_rows(path: Path) -> list[Row]:
    content = _parsed(read_text(path), str(path))
    if not isinstance(content, list):
        raise InputError(f"{path} must hold a list of rows; got {reprlib.repr(content)}.")
    return _listed(content, str(path))


def json_lines(path: Path, *, may_be_cut: bool = False) -> Iterator[Row]:
    """If the writer may be busy or dead, a last line with no line break after it is left out."""
    lines = read_text(path).split("\n")
    for number, line in enumerate(lines[:-1] if may_be_cut else lines, 1):
        if line.strip():
            place = f"{path}, line {number}"
            yield Row(_parsed(line, place), place)


def csv_rows(path: Path, delimiter: str = ",") -> Iterator[Row]:
    lines = io.StringIO(read_text(path))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        filled = (cells for cells in reader if "".join(cells).strip())
        header = [name.strip().lower() for name in next(filled, [])]
        for cells in filled:
            row = Row(dict(zip(header, cells, strict=False)), f"{path}, line {reader.line_num}")
            if any(cells[len(header) :]):
                raise row.error(f"there are more fields than in the header {reprlib.repr(header)}")
            yield row
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from error


_FLAGS = ("false", "true", "0", "1")


def _parsed(text: str, place: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{place} is not whole JSON: {error}.") from error


def _listed(values: Any, place: str) -> list[Row]:
    return [Row(fields, f"{place}, index {index}") for index, fields in enumerate(values)]


def _text(value: Any) -> str:
    if not isinstance(value, str | int) or not (text := str(value).strip()):
        raise ValueError(value)
    return unicodedata.normalize("NFC", text)


def _integer(value: Any) -> int:
    if isinstance(value, bool) or not float(value).is_integer():
        raise ValueError(value)
    return int(float(value))


def _each(convert: Callable[[Any], T]) -> Callable[[Any], tuple[T, ...]]:
    def converted(values: Any) -> tuple[T, ...]:
        if not isinstance(values, list):
            raise TypeError(values)
        return tuple(map(convert, values))

    return converted


def _point(values: Any) -> np.ndarray:
    return _finite(values).reshape(3)


def _finite(values: Any) -> np.ndarray:
    if not np.isfinite(numbers := np.array(values, float)).all():
        raise ValueError(values)
    return numbers
