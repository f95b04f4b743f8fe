"""Reading what callers send, with errors that name the field."""

import re
from collections.abc import Iterator
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

import msgspec

from earmark import limits
from earmark.core.wire.fields import NAME_PATTERN, PATTERN_MEANINGS
from earmark.errors import InvalidInput, TooLarge, invalid_field, unknown_key

T = TypeVar("T")
# Where it is, as the steps of a path such as `.cards`, `[2]`, `.model`, and what is wrong there.
_Fault = tuple[tuple[str, ...], str]

_NAME = re.compile(NAME_PATTERN)
_SURROGATE = re.compile(r"[\ud800-\udfff]")
# So far down, msgspec passes a sound part faster than a walk. Any deeper, it would read a part many times.
_TRIED_DEPTH = 4
# With the hook, a number that is out of range is read too, so that its field can be named.
_UNTYPED = msgspec.json.Decoder(float_hook=float)


def decode(body: bytes, kind: type[T], most_values: int | None = limits.BODY_VALUES) -> T:
    """JSON to a checked value. An empty body reads as `{}`."""
    check_size(body, most_values)
    text = body.removeprefix(b"\xef\xbb\xbf") or b"{}"
    try:
        try:
            return msgspec.json.decode(text, type=kind)
        except msgspec.ValidationError as error:
            raise _Walk().explained(error, _UNTYPED.decode(text), kind) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InvalidInput(f"The body is not valid JSON in UTF-8: {error}") from None
    except RecursionError:
        raise InvalidInput("The body is nested too deeply.") from None


def convert(data: object, kind: type[T], *, from_text: bool = False, naming_keys: bool = False) -> T:
    """Plain data to a checked value. With `from_text`, numbers and booleans may be strings.

    With `naming_keys`, an error's field has the keys of mappings, where the API writes `[...]`.
    """
    try:
        try:
            return msgspec.convert(data, kind, strict=not from_text)
        except msgspec.ValidationError as error:
            raise _Walk(not from_text, naming_keys).explained(error, data, kind) from None
    except UnicodeError as error:
        raise InvalidInput(f"The body is not valid JSON in UTF-8: {error}") from None
    except RecursionError:
        raise InvalidInput("The body is nested too deeply.") from None


def check_size(body: bytes, most_values: int | None) -> None:
    """Every value but the outermost follows a comma or a bracket, so they are counted without parsing."""
    most_bytes = min(limits.BODY_BYTES, (most_values or limits.BODY_BYTES) * limits.VALUE_BYTES)
    if len(body) > most_bytes:
        raise TooLarge(f"The body is over the limit of {most_bytes} bytes.")
    if most_values is not None and len(body) > most_values and sum(map(body.count, b",[{")) > most_values:
        raise TooLarge(f"The body is over the limit of {most_values} values (commas and brackets).")


def is_name(text: str) -> bool:
    return len(text) <= limits.NAME_LENGTH and bool(_NAME.match(text)) and not _SURROGATE.search(text)


def check_path(path: dict[str, str]) -> None:
    """Everything in a path is a name."""
    for field, value in path.items():
        if not is_name(value):
            meaning = PATTERN_MEANINGS[NAME_PATTERN]
            raise invalid_field(field, f"Expected {meaning}, of 1 to {limits.NAME_LENGTH} characters.")


class _Walk(NamedTuple):
    """msgspec gives the place of a fault only in prose, so the data is walked to find it."""

    strict: bool = True
    naming_keys: bool = False

    def explained(self, error: Exception, data: object, kind: Any) -> InvalidInput:
        steps, what = next(self._faults(data, kind, ()), ((), str(error)))
        field = "".join(steps).removeprefix(".")
        return invalid_field(field, what) if field else InvalidInput(what)

    def _faults(self, data: Any, kind: Any, steps: tuple[str, ...]) -> Iterator[_Fault]:
        if len(steps) < _TRIED_DEPTH and _complaint(data, kind, self.strict) is None:
            return
        for member, limit in _members(kind):
            origin = get_origin(member)
            inner = get_args(member)
            if isinstance(data, dict) and isinstance(member, msgspec.StructMeta):
                yield from self._field_faults(data, member, steps)
                return
            if isinstance(data, dict) and origin is dict:
                yield from _faults_of_size(data, limit, steps)
                for key, value in data.items():
                    within = (*steps, f".{key}" if self.naming_keys else "[...]")
                    if what := _complaint(key, inner[0], self.strict):
                        yield within if self.naming_keys else steps, f"{what} as the key."
                    yield from self._faults(value, inner[1], within)
                return
            if isinstance(data, list) and (origin is list or inner[1:] == (...,)):
                yield from _faults_of_size(data, limit, steps)
                for at, item in enumerate(data):
                    yield from self._faults(item, inner[0], (*steps, f"[{at}]"))
                return
        if what := _complaint(data, kind, self.strict):
            yield steps, f"{what}."

    def _field_faults(self, data: dict[Any, Any], struct: Any, steps: tuple[str, ...]) -> Iterator[_Fault]:
        fields = _fields_of(struct)
        for key, value in data.items():
            if key in fields:
                yield from self._faults(value, fields[key].type, (*steps, f".{key}"))
            elif struct.__struct_config__.forbid_unknown_fields:
                shown = str(key)[:80]
                yield (*steps, f".{shown}"), unknown_key(shown, fields)
        for key, field in fields.items():
            if field.required and key not in data:
                yield (*steps, f".{key}"), "This key is required."
        if hasattr(struct, "__post_init__") and (what := _complaint(data, struct, self.strict)):
            yield steps, f"{what}."


def _faults_of_size(data: Any, limit: msgspec.Meta, steps: tuple[str, ...]) -> Iterator[_Fault]:
    if what := _complaint(data, Annotated[type(data), limit], strict=True):
        yield steps, f"{what}."


def _complaint(data: Any, kind: Any, strict: bool) -> str | None:
    try:
        msgspec.convert(data, kind, strict=strict)
    except msgspec.ValidationError as error:
        for member, limit in _members(kind) if isinstance(data, str) else ():
            if get_origin(member) is Literal:
                return f"{data[:80]!r} is not one of {', '.join(map(str, get_args(member)))}"
            has_right_length = 0 < len(data) <= (limit.max_length or len(data))
            if limit.pattern in PATTERN_MEANINGS and has_right_length:
                return f"Expected {PATTERN_MEANINGS[limit.pattern]}"
        return str(error).replace("`", "")
    return None


@cache
def _members(kind: Any) -> list[tuple[Any, msgspec.Meta]]:
    """The bare types that an annotation allows, each with its constraints."""
    if get_origin(kind) in (Union, UnionType):
        return [member for each in get_args(kind) for member in _members(each)]
    return [get_args(kind)[:2] if get_origin(kind) is Annotated else (kind, msgspec.Meta())]


@cache
def _fields_of(struct: Any) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(struct)}
