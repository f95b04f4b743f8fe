"""Reading what callers send, with errors that name the field."""

import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from earmark import limits
from earmark.core.wire.fields import NAME_PATTERN, PATTERN_MEANINGS
from earmark.errors import InvalidInput, TooLarge, did_you_mean

T = TypeVar("T")

_LOCATED = re.compile(r"(?P<what>.*?)(?: - at (?P<key>`key` in )?`\$\.?(?P<where>[^`]*)`)?", re.DOTALL)
_UNKNOWN = re.compile(r"Object contains unknown field `(.*)`", re.DOTALL)
_MISSING = re.compile(r"Object missing required field `(.*)`")
_CHOICE = re.compile(r"Invalid enum value (.*)", re.DOTALL)
_NAME = re.compile(NAME_PATTERN)
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_STEP = re.compile(r"\[[^\]]*\]|[^.\[]+")


def decode(body: bytes, kind: type[T]) -> T:
    """JSON to a checked value. An empty body reads as `{}`."""
    if len(body) > limits.BODY_BYTES:
        raise TooLarge(f"The body is over the limit of {limits.BODY_BYTES} bytes.")
    text = body.removeprefix(b"\xef\xbb\xbf") or b"{}"
    return _checked(lambda: msgspec.json.decode(text, type=kind), kind)


def convert(data: object, kind: type[T], *, from_text: bool = False) -> T:
    """Plain data to a checked value. With `from_text`, numbers and booleans may be strings."""
    return _checked(lambda: msgspec.convert(data, kind, strict=not from_text), kind)


def check_path(path: dict[str, str]) -> None:
    """Everything in a path is a name."""
    for field, value in path.items():
        if len(value) > limits.NAME_LENGTH or not _NAME.match(value) or _SURROGATE.search(value):
            meaning = PATTERN_MEANINGS[NAME_PATTERN]
            raise InvalidInput(
                f"{field}: Expected {meaning}, of 1 to {limits.NAME_LENGTH} characters.", field=field
            )


def _checked(read: Callable[[], T], kind: Any) -> T:
    try:
        return read()
    except msgspec.ValidationError as error:
        raise _explain(str(error), kind) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InvalidInput(f"The body is not valid JSON in UTF-8: {error}") from None
    except RecursionError:
        raise InvalidInput("The body is nested too deeply.") from None


def _explain(message: str, kind: Any) -> InvalidInput:
    located = _LOCATED.fullmatch(message)
    assert located is not None
    what = located["what"]
    where = located["where"] or ""
    expected = list(_types_at(inspect.type_info(kind), _STEP.findall(where)))
    if unknown := _UNKNOWN.fullmatch(what):
        keys = [f.encode_name for t in expected if isinstance(t, inspect.StructType) for f in t.fields]
        key = unknown[1][:80]
        advice = did_you_mean(key, keys) or f" The keys here are {', '.join(keys)}."
        what = f"Unknown key {key!r}.{advice}"
        where = f"{where}.{key}".lstrip(".")
    elif missing := _MISSING.fullmatch(what):
        what = "This key is required."
        where = f"{where}.{missing[1]}".lstrip(".")
    elif choice := _CHOICE.fullmatch(what):
        values = [str(v) for t in expected if isinstance(t, inspect.LiteralType) for v in t.values]
        what = f"{choice[1][:80]} is not one of {', '.join(values)}."
    else:
        meanings = (meaning for pattern, meaning in PATTERN_MEANINGS.items() if repr(pattern) in what)
        what = next((f"Expected {meaning}" for meaning in meanings), what.replace("`", ""))
        what += " as the key." if located["key"] else "."
    return InvalidInput(f"{where}: {what}" if where else what, field=where or None)


def _types_at(kind: inspect.Type, steps: list[str]) -> Iterator[inspect.Type]:
    """The types that are allowed at the end of a path."""
    if isinstance(kind, inspect.Metadata):
        yield from _types_at(kind.type, steps)
    elif isinstance(kind, inspect.UnionType):
        for member in kind.types:
            yield from _types_at(member, steps)
    elif not steps:
        yield kind
    elif isinstance(kind, inspect.CollectionType):
        yield from _types_at(kind.item_type, steps[1:])
    elif isinstance(kind, inspect.DictType):
        yield from _types_at(kind.value_type, steps[1:])
    elif isinstance(kind, inspect.StructType):
        for field in kind.fields:
            if field.encode_name == steps[0]:
                yield from _types_at(field.type, steps[1:])
