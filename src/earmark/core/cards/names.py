"""What the name of a card model or of a profile says."""

import re
from collections.abc import Iterable
from itertools import islice

from earmark.core.catalogue.spelling import spelling_of, words_of
from earmark.core.model import Value
from earmark.errors import did_you_mean

# T4-4Q, T4-1B4, RTX6000-Ada-1Q; backed by MIG, A100-3-20C and A100-1-5CME.
_VGPU = re.compile(
    r"(?P<board>.+?)(?:-(?P<slices>[1-8]))?-(?P<gib>[0-9]{1,3})(?P<series>[ABCQ])(?P<media>ME)?[0-9]?"
)
_MIG = re.compile(r"[1-8]g\.[0-9]+gb\b")
# The letters after A100 in A100DX tell its memory and its socket. The S of L40S makes another product.
_PRODUCT = re.compile(r"(?P<family>[abhv][12]00)(?:dx|xl|xm|[dlx])?\b|[a-z ]+[0-9]+[a-z]*(?: ada\b)?")
_MOST_CANDIDATES = 2000
_MOST_SUGGESTED = 4


class NvidiaName(Value, frozen=True):
    """The parts of a vGPU type's name. `slices` is the size of its MIG instance, if it has one."""

    board: str
    gib: int
    series: str
    slices: int | None

    @classmethod
    def of(cls, profile: str) -> "NvidiaName | None":
        parts = _VGPU.fullmatch(profile)
        if parts is None:
            return None
        slices = int(parts["slices"]) if parts["slices"] else None
        return cls(parts["board"], int(parts["gib"]), parts["series"], slices)


def is_mig_profile(profile: str) -> bool:
    return bool(_MIG.match(profile))


def did_you_mean_card(word: str, known: Iterable[str]) -> str:
    """As `did_you_mean`, among models or profiles of the same product: a V100 is no misspelt H100."""
    product = product_of(word)
    same = [name for name in islice(known, _MOST_CANDIDATES) if product_of(name) == product]
    said = set(spelling_of(word))
    fuller = [repr(name) for name in same if said <= set(spelling_of(name))]
    if 1 < len(fuller) <= _MOST_SUGGESTED:
        return f" Did you mean {', '.join(fuller[:-1])} or {fuller[-1]}?"
    return did_you_mean(word, same) or (f" Did you mean {same[0]!r}?" if product and same else "")


def product_of(name: str) -> str:
    """Empty for a name that begins with none, such as 3g.20gb."""
    found = _PRODUCT.match(words_of(name))
    return (found["family"] or found[0]).replace(" ", "") if found else ""
