"""Checks on JSON values.

Each shape reads a value quickly, and carries the same rule as a JSON Schema. That is used only once a value
has failed, because Placement's clients know its errors by the jsonschema library's wording.
"""

import re
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any, NamedTuple

from earmark.errors import InvalidInput

_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}")
_HEX = re.compile(r"[0-9a-f]{32}")
_ERRORS_WEIGHED = 20


class _Mismatch(Exception):
    pass


class Misshapen(Exception):
    """Its wording can take jsonschema a second, so that is left for after the call's turn."""

    def __init__(self, worded: Callable[[], InvalidInput]) -> None:
        self.worded = worded


class Shape(NamedTuple):
    read: Callable[[Any], Any]
    schema: dict[str, Any]

    def check(self, value: Any, complaint: str) -> Any:
        try:
            return self.read(value)
        except _Mismatch:
            raise Misshapen(lambda: InvalidInput(f"{complaint}: {self._objection(value)}")) from None

    def _objection(self, value: Any) -> str:
        import jsonschema  # A quarter of a second, which a server that gets no bad input never pays.

        formats = jsonschema.FormatChecker(())
        formats.checks("uuid")(lambda text: not isinstance(text, str) or as_uuid(text) is not None)
        errors = jsonschema.Draft202012Validator(self.schema, format_checker=formats).iter_errors(value)
        try:
            error = jsonschema.exceptions.best_match(islice(errors, _ERRORS_WEIGHED))
            return str(error or "A string has a NUL character, or a name ends with a line break.")
        except RecursionError:
            return "A value is nested too deeply."


def as_uuid(text: str) -> str | None:
    """The usual spelling of a UUID that may have capitals, braces, a URN prefix or no hyphens."""
    if _UUID.fullmatch(text):
        return text
    digits = text.removeprefix("urn:").removeprefix("uuid:").strip("{}").replace("-", "").lower()
    if not _HEX.fullmatch(digits):
        return None
    return "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))


def _schema(kind: str, **rules: Any) -> dict[str, Any]:
    return {"type": kind} | {rule: value for rule, value in rules.items() if value is not None}


def integer(least: int | None = None, most: int | None = None) -> Shape:
    def read(value: Any) -> int:
        if type(value) is float and value.is_integer():
            value = int(value)
        if type(value) is not int or (least is not None and value < least) or (most and value > most):
            raise _Mismatch
        return value

    return Shape(read, _schema("integer", minimum=least, maximum=most))


def number(bound: float) -> Shape:
    def read(value: Any) -> float:
        if type(value) not in (int, float) or abs(value) > bound:
            raise _Mismatch
        return float(value)

    return Shape(read, _schema("number", minimum=-bound, maximum=bound))


def text(shortest: int | None = None, longest: int | None = None, pattern: str | None = None) -> Shape:
    matches = re.compile(pattern).fullmatch if pattern else None

    def read(value: Any) -> str:
        if type(value) is not str or not (shortest or 0) <= len(value) <= (longest or len(value)):
            raise _Mismatch
        if "\0" in value or (matches and not matches(value)):
            raise _Mismatch
        return value

    return Shape(read, _schema("string", minLength=shortest, maxLength=longest, pattern=pattern))


def _passing(test: Callable[[Any], object], schema: dict[str, Any]) -> Shape:
    def read(value: Any) -> Any:
        if not test(value):
            raise _Mismatch
        return value

    return Shape(read, schema)


UUID = _passing(lambda value: type(value) is str and as_uuid(value), _schema("string", format="uuid"))
ANY = Shape(lambda value: value, {})


def choice(*words: str) -> Shape:
    return _passing(lambda value: value in words, {"enum": list(words)})


def nullable(shape: Shape) -> Shape:
    schema = shape.schema | {"type": [shape.schema["type"], "null"]}
    return Shape(lambda value: None if value is None else shape.read(value), schema)


def array(item: Shape, fewest: int | None = None, unique: bool | None = None) -> Shape:
    def read(value: Any) -> list[Any]:
        if type(value) is not list or len(value) < (fewest or 0):
            raise _Mismatch
        items = [item.read(each) for each in value]
        if unique and len(set(items)) < len(items):
            raise _Mismatch
        return items

    return Shape(read, _schema("array", items=item.schema, minItems=fewest, uniqueItems=unique))


def record(
    required: Mapping[str, Shape] = {},
    optional: Mapping[str, Shape] = {},
    *,
    matching: Mapping[str, Shape] = {},
    fewest: int | None = None,
    others: Shape | None = None,
) -> Shape:
    """An object. Keys are named, or are `matching` a pattern. Any more are errors, or else `others`."""
    named = {**required, **optional}
    patterns = [(re.compile(pattern).fullmatch, shape) for pattern, shape in matching.items()]

    def shape_of(key: str) -> Shape:
        for matches, shape in patterns:
            if matches(key):
                return shape
        if others is None:
            raise _Mismatch
        return others

    def read(value: Any) -> dict[str, Any]:
        if type(value) is not dict or len(value) < (fewest or 0) or not required.keys() <= value.keys():
            raise _Mismatch
        return {key: (named.get(key) or shape_of(key)).read(each) for key, each in value.items()}

    schema = _schema(
        "object",
        properties={key: shape.schema for key, shape in named.items()} or None,
        patternProperties={pattern: shape.schema for pattern, shape in matching.items()} or None,
        required=list(required) or None,
        minProperties=fewest,
        additionalProperties=False if others is None else others.schema,
    )
    return Shape(read, schema)


def since(version: int, **fields: tuple[int, Shape]) -> dict[str, Shape]:
    """Of fields given as (first version, shape), those that `version` has."""
    return {key: shape for key, (first, shape) in fields.items() if version >= first}


GENERATION = integer()
IDENTIFIER = text(1, 255)
CAPITALS = "^[A-Z0-9_]+$"
UUID_KEY = "^[0-9a-fA-F-]{36}$"
