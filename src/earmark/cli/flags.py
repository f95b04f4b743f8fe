"""The flags that describe a VM or a host, and how their text is read."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import typer

from earmark.cli import completing
from earmark.errors import Conflict, NotFound, invalid_field
from earmark.files import amounts

T = TypeVar("T")

SHAPE = "What it needs"
RULES = "Where it may go"


def option(flag: str, metavar: str, about: str, panel: str | None = None, complete: Any = None) -> Any:
    return typer.Option(
        flag, metavar=metavar, help=about, rich_help_panel=panel, autocompletion=complete, show_default=False
    )


def switch(flag: str, about: str, panel: str | None = None) -> Any:
    return typer.Option(flag, help=about, rich_help_panel=panel)


def argument(metavar: str, about: str, complete: Any = None) -> Any:
    return typer.Argument(metavar=metavar, help=about, autocompletion=complete, show_default=False)


Encoding = Annotated[
    str | None, option("--encoding", "NAME", "The files' encoding if it is not Unicode, such as cp1251.")
]
Texts = list[str] | None
ClaimName = Annotated[str, argument("CLAIM", "A claim's name or uuid.", completing.claims)]
ClaimNames = Annotated[list[str], argument("CLAIM", "Names or uuids.", completing.claims)]
HostName = Annotated[str, argument("HOST", "A host's name.", completing.hosts)]
HostNames = Annotated[list[str], argument("HOST", "Hosts' names.", completing.hosts)]
GroupName = Annotated[str, argument("GROUP", "A group's name.", completing.groups)]
Reason = Annotated[str | None, option("--reason", "TEXT", "Why, for whoever looks next.")]
BodyFile = Annotated[Path | None, option("--spec", "FILE", "The API's body, in YAML or JSON.")]

Vcpu = Annotated[str | None, option("--vcpu", "N", "Virtual CPUs.", SHAPE)]
Memory = Annotated[str | None, option("--memory", "SIZE", "Such as 32G. A plain number is MiB.", SHAPE)]
Disk = Annotated[str | None, option("--disk", "SIZE", "Such as 2T. A plain number is GiB.", SHAPE)]
Resources = Annotated[Texts, option("--resource", "CLASS=N", "Any other resource. Repeatable.", SHAPE)]
SpecFile = Annotated[
    Path | None, option("--spec", "FILE", "The API's body, in YAML or JSON. Flags add to it.", SHAPE)
]
Groups = Annotated[
    Texts,
    option("--group", "GROUP", "A group to be in, or GROUP=SET. Repeatable.", RULES, completing.groups),
]
Traits = Annotated[Texts, option("--trait", "TRAIT", "TRAIT, !TRAIT or ONE|OTHER. Repeatable.", RULES)]
Labels = Annotated[Texts, option("--label", "KEY=VALUE", "A label that the host has. Repeatable.", RULES)]


def read(flag: str, text: str, reader: Callable[[str], T]) -> T:
    try:
        return reader(text)
    except ValueError as error:
        raise invalid_field(flag, str(error)) from None


def pairs_from(flag: str, texts: Iterable[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not equals or pairs.setdefault(key, value) != value:
            raise invalid_field(flag, f"Expected KEY=VALUE with each key once, and not {text!r}.")
    return pairs


def resources_from(vcpu: str | None, memory: str | None, disk: str | None, others: Texts) -> dict[str, int]:
    given = [("--vcpu", "VCPU", vcpu), ("--memory", "MEMORY_MB", memory), ("--disk", "DISK_GB", disk)]
    given += [
        ("--resource", amounts.resource_class(c), n) for c, n in pairs_from("--resource", others).items()
    ]
    resources: dict[str, int] = {}
    for flag, resource, text in given:
        if text is not None:
            if resource in resources:
                raise invalid_field(flag, f"{resource} is given twice.")
            resources[resource] = read(flag, text, partial(amounts.amount, resource))
    return resources


def body_from(spec_file: Path | None, kind: type[msgspec.Struct], **flags: Any) -> dict[str, Any]:
    """The file's body, if any, with the flags that were given: lists and mappings add, the rest replace."""
    body: dict[str, Any] = {}
    if spec_file is not None:
        from earmark.files.description import read_body

        body = msgspec.to_builtins(read_body(spec_file, kind))
    for field, value in flags.items():
        if value in (None, [], {}):
            continue
        if isinstance(value, dict):
            value = (body.get(field) or {}) | value
        elif isinstance(value, list):
            value = (body.get(field) or []) + value
        body[field] = value
    return body


def is_known(look_up: Callable[[str], object], name: str) -> bool:
    try:
        look_up(name)
    except NotFound:
        return False
    return True


def refuse_known(look_up: Callable[[str], object], noun: str, name: str) -> None:
    """The API's PUT replaces. A command called `add` does so only when it is told to."""
    if is_known(look_up, name):
        detail = f"There is already a {noun} {name!r}. Add --replace to replace it."
        raise Conflict(detail, code=f"{noun}_exists")
