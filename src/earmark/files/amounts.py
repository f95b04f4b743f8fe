"""Numbers, sizes, durations and counts of devices, as people type them. Each reader raises ValueError."""

import re
import unicodedata
from collections.abc import Callable
from configparser import ConfigParser
from fractions import Fraction
from typing import Any

_MEASURE = re.compile(r"\+?(?P<number>[\d.,][\d.,' \u2019_]*(?:e[+-]?\d{1,2})?)\s*(?P<unit>[a-z]*)")
_ONE_MARK = re.compile(r"[1-9]\d{0,2}(?P<mark>[.,])(?P<tail>\d{3})")
_GROUPED = re.compile(r"\d{1,3}([.,' \u2019_])(?:\d{2,3}\1)*\d{3}(?:(?!\1)[.,](?P<fraction>\d+))?")
_PLAIN = re.compile(r"(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?")
_SIZE_UNIT = re.compile(r"([kmgtp])i?b?")
_COUNT_FIRST = re.compile(r"(?P<count>\d{1,9})\s*[x\u00d7*]\s*(?P<name>\S.*)", re.IGNORECASE)
_COUNT_LAST = re.compile(r"(?P<name>.*?\S)(?:\s+x|\s*[\u00d7*=])\s*(?P<count>\d{1,9})", re.IGNORECASE)
_SECONDS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_CLASSES = {
    "CPU": "VCPU",
    "CPUS": "VCPU",
    "VCPUS": "VCPU",
    "MEMORY": "MEMORY_MB",
    "RAM": "MEMORY_MB",
    "DISK": "DISK_GB",
}
_OR = re.compile(r",|\sor\s", re.IGNORECASE)
_LINKED = re.compile(r"\slinked$", re.IGNORECASE)
_SMALLEST_GPU_MB = 512
_LONGEST = 60
_LONGEST_DEVICE = 4000


def number(text: str, *, decimal: str | None = ".") -> float:
    """`decimal` is the mark that the writer is known to use. It decides what 1,024 and 1.024 mean."""
    return float(_bare(text, decimal, whole=False))


def whole_number(text: str, *, decimal: str | None = ".") -> int:
    return _whole(_bare(text, decimal, whole=True), text, "a whole number")


def size(
    text: str,
    unit: str,
    *,
    bare: str | None = None,
    decimal: str | None = ".",
    rounding: Callable[[Fraction], int] | None = None,
) -> int:
    """How many of `unit` (M or G) there are in 32G or 32 GiB. A plain number is in `bare`, or in `unit`.

    Every unit is a power of 1024, as in OpenStack, whose MEMORY_MB counts MiB. `rounding` is only
    for a plain number in a `bare` unit that is smaller than `unit`.
    """
    expected = "a size such as 512M or 32G"
    digits, suffix = _split(text, expected)
    given = _SIZE_UNIT.fullmatch(suffix or (bare or unit).lower())
    if given is None:
        raise _instead_of(expected, text)
    steps = "kmgtp".index(given[1]) - "kmgtp".index(unit.lower())
    value = _value(digits, decimal, whole=steps <= 0) * Fraction(1024) ** steps
    if rounding is not None and steps < 0 and not suffix:
        return rounding(value)
    return _whole(value, text, f"a whole number of {unit}iB")


def amount(resource: str, text: str, *, decimal: str | None = ".") -> int:
    """An amount of a resource class. Those that end in _MB or _GB take sizes."""
    if resource.endswith(("_MB", "_GB")):
        return size(text, resource[-2], decimal=decimal)
    return whole_number(text, decimal=decimal)


def gpu_memory(text: str, *, decimal: str | None = ".") -> int:
    """In MiB. A bare 24 surely means GiB, and as MiB would quietly get the smallest GPU."""
    memory = size(text, "M", decimal=decimal)
    if 0 < memory < _SMALLEST_GPU_MB and text.strip()[-1].isdigit():
        raise ValueError(f"A plain number is MiB. Did you mean {memory}G?")
    return memory


def seconds(text: str, *, decimal: str | None = ".") -> float:
    expected = "a time such as 90, 10m or 2h"
    digits, unit = _split(text, expected)
    if unit not in _SECONDS:
        raise _instead_of(expected, text)
    return float(_value(digits, decimal, whole=False) * _SECONDS[unit])


def truth(text: str) -> bool:
    if (value := ConfigParser.BOOLEAN_STATES.get(text.strip().casefold())) is None:
        raise _instead_of("true or false", text)
    return value


def counted(text: str) -> tuple[str, int | None]:
    """The name and the count in `2xT4-4Q`, `T4-4Q x 2` or `T4-4Q=2`."""
    text = text.strip()
    found = _COUNT_FIRST.fullmatch(text) or (len(text) < 1000 and _COUNT_LAST.fullmatch(text))
    return (found["name"], int(found["count"])) if found else (text, None)


def device(text: str) -> dict[str, Any]:
    """An entry of a claim's `devices`: `2xT4-4Q`, `L4-24Q or 2xT4-16Q`, `24G+` or `4xH100-80GB linked`.

    A comma does as well as `or`.
    """
    if len(text) > _LONGEST_DEVICE:
        raise _instead_of("a GPU profile, or a few", text)
    text, linked = _LINKED.subn("", text.strip())
    choices = [counted(choice) for choice in _OR.split(text)]
    name, count = choices[0]
    entry: dict[str, Any] = {"linked": True} if linked else {}
    if len(choices) > 1:
        if not all(name for name, _ in choices):
            raise _instead_of("a profile on each side of a comma or an `or`", text)
        return entry | {"any_of": [alternative(*choice) for choice in choices]}
    if name.endswith("+") and name[0].isdigit():
        entry["min_memory_mb"] = gpu_memory(name[:-1])
    else:
        entry["profile"] = name
    return entry | {"count": 1 if count is None else count}


def alternative(profile: str, count: int | None) -> str | dict[str, Any]:
    return profile if count is None else {"profile": profile, "count": count}


def resource_class(name: str) -> str:
    """The class that `vcpu`, `memory` or `custom-licence` stands for."""
    name = re.sub(r"[\s-]+", "_", name.strip()).upper()
    return _CLASSES.get(name, name)


def _split(text: str, expected: str) -> tuple[str, str]:
    plain = unicodedata.normalize("NFKC", text).strip().casefold()
    found = _MEASURE.fullmatch(plain) if len(plain) <= _LONGEST else None
    if found is None:
        negative = ", which is below zero" if re.match(r"[-\u2212]\s*\d", plain) else ""
        raise _instead_of(expected, text, negative)
    return found["number"].strip(), found["unit"]


def _bare(text: str, decimal: str | None, *, whole: bool) -> Fraction:
    digits, unit = _split(text, "a number")
    if unit:
        raise _instead_of("a number", text)
    return _value(digits, decimal, whole=whole)


def _value(digits: str, decimal: str | None, *, whole: bool) -> Fraction:
    if one := _ONE_MARK.fullmatch(digits):
        if decimal is None and (not whole or one["tail"] == "000"):
            plain = digits.replace(one["mark"], "")
            raise ValueError(
                f"{digits!r} may be {plain} or {int(plain) / 1000:g}. Write the one that you mean."
            )
        if one["mark"] == decimal:
            return Fraction(digits.replace(",", "."))
    if grouped := _GROUPED.fullmatch(digits) if not digits.startswith("0") else None:
        return Fraction(digits.replace(grouped[1], "").replace(",", "."))
    if _PLAIN.fullmatch(digits):
        return Fraction(digits.replace(",", "."))
    raise _instead_of("a number", digits)


def _whole(value: Fraction, text: str, expected: str) -> int:
    if value.denominator != 1:
        raise _instead_of(expected, text)
    return value.numerator


def _instead_of(expected: str, text: str, remark: str = "") -> ValueError:
    shown = repr(text[:_LONGEST]) if text.strip() else "nothing"
    return ValueError(f"Expected {expected}, and not {shown}{remark}.")


def page_size(text: str) -> str:
    """1GiB, 1 GB and 1g are all 1G. Anything else is left for the check of the body to refuse."""
    size = re.fullmatch(r"([0-9]{1,4}) ?([mg])(?:i?b)?", text.strip(), re.IGNORECASE)
    return f"{size[1]}{size[2].upper()}" if size else text.strip().lower()
