"""Flags that several commands share, and that each command receives as one value."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

Command = Callable[..., None]
T = TypeVar("T")


def flag_group(name: str, group: type[T], read: Callable[[T], object]) -> Callable[[Command], Command]:
    """A decorator that puts the fields of `group`, as flags, in place of a command's parameter `name`."""
    flags = inspect.signature(group).parameters

    def decorate(command: Command) -> Command:
        parameters = list(inspect.signature(command).parameters.values())
        at = [parameter.name for parameter in parameters].index(name)
        parameters[at : at + 1] = flags.values()

        @wraps(command)
        def with_flags(*first: Any, **given: Any) -> None:
            value = read(group(*[given.pop(flag) for flag in flags]))
            command(*first, **given, **{name: value})

        with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_flags

    return decorate
