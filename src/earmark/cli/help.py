"""What `--help` shows beside each flag. The newest Typer would show Python's types, such as <bool>."""

from typing import Any

from typer.core import TyperArgument, TyperOption


def hide_python_types() -> None:
    for kind in (TyperArgument, TyperOption):
        kind.display_type_rich = _value_shown  # type: ignore[method-assign, assignment]


def _value_shown(parameter: TyperArgument | TyperOption, ctx: Any) -> str | None:
    is_option = isinstance(parameter, TyperOption)
    if is_option and parameter.metavar:
        return parameter.metavar
    if choices := parameter.type_descriptor.choices:
        return "|".join(str(getattr(choice, "value", choice)) for choice in choices)
    if not is_option or getattr(parameter, "is_flag", False):
        return None
    return parameter.opts[0].rpartition("-")[2].upper()
