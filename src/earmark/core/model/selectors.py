"""Choosing hosts by their labels, in the syntax of Kubernetes: `rack=r1,row in (a,b),!retired`."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from earmark import limits
from earmark.errors import invalid_field

_WORD = r'(?:"(?:[^"\\]|\\.)*"|[^\s,=!()"]+)'
_TERM = re.compile(
    rf"""\s*(?:
        !\s*(?P<absent>{_WORD})
      | (?P<key>{_WORD})(?:
            \s*(?P<sign>==?|!=)\s*(?P<value>{_WORD})
          | \s+(?P<word>in|notin)\s*\(\s*(?P<values>{_WORD}(?:\s*,\s*{_WORD})*)\s*\)
        )?
    )\s*(?P<comma>,|\Z)""",
    re.VERBOSE,
)
_FORMS = (
    "Write KEY, !KEY, KEY=VALUE, KEY!=VALUE, KEY in (A,B) or KEY notin (A,B), with commas between them. "
    "Put double quotes around a key or a value that is empty, or has a space or one of ,=!() in it."
)


class LabelTest(NamedTuple):
    """Without `values`, any value passes. A test that is `negated` is passed by a host without the key."""

    key: str
    values: frozenset[str] | None
    negated: bool

    def accepts(self, labels: Mapping[str, str]) -> bool:
        found = self.key in labels and (self.values is None or labels[self.key] in self.values)
        return found != self.negated


class Selector(NamedTuple):
    tests: tuple[LabelTest, ...]

    def accepts(self, labels: Mapping[str, str]) -> bool:
        return all(test.accepts(labels) for test in self.tests)


@lru_cache(maxsize=64)
def selector_from(text: str, field: str = "selector") -> Selector:
    """An empty one is refused, so that a shell variable that is not set does not choose the whole fleet."""
    tests = []
    at = 0
    while found := _TERM.match(text, at):
        tests.append(_test_from(found))
        if len(tests) > limits.TESTS_IN_SELECTOR:
            raise invalid_field(field, f"A selector has at most {limits.TESTS_IN_SELECTOR} tests.")
        if not found["comma"]:
            return Selector(tuple(tests))
        at = found.end()
    rest = text[at:].strip()
    fault = f"Cannot read {rest[:80]!r}." if rest else "A test is missing."
    raise invalid_field(field, f"{fault} {_FORMS}")


def _test_from(found: re.Match[str]) -> LabelTest:
    if found["absent"]:
        return LabelTest(_unquoted(found["absent"]), None, negated=True)
    words = re.findall(_WORD, found["value"] or found["values"] or "")
    negated = found["sign"] == "!=" or found["word"] == "notin"
    return LabelTest(_unquoted(found["key"]), frozenset(map(_unquoted, words)) or None, negated)


def _unquoted(word: str) -> str:
    return re.sub(r"\\(.)", r"\1", word[1:-1]) if word.startswith('"') else word
