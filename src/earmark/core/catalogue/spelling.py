"""The many ways in which one card model is spelt."""

import re

_FILLER = re.compile(r"\b(?:nvidia|tesla|grid|hgx|tensor core|gpu|generation|edition)\b|(?<=sxm)[0-9]\b")


def spelling_of(model: str) -> tuple[str, ...]:
    """The same for `NVIDIA A100-SXM4-80GB` and `a100 80 GB SXM`."""
    return tuple(sorted(re.findall(r"[^\W\d]+|\d+", words_of(model))))


def words_of(name: str) -> str:
    return _FILLER.sub("", re.sub(r"[\W_]+", " ", name.casefold())).strip()
