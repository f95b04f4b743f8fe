"""The commands, and how an error ends one. A command imports the engine only when it runs."""

import io
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from earmark.cli import (
    agent,
    apply,
    booking,
    bound,
    capacity,
    cards,
    claims,
    database,
    domains,
    groups,
    heal,
    hosts,
    lifecycle,
    models,
    nova,
    parking,
    plans,
    projects,
    queue,
    replay,
    rollouts,
    serve,
    stand_ins,
    tokens,
    transfer,
    usage,
    verify,
    watch,
)
from earmark.cli.common import err, exit_code, print_json
from earmark.cli.help import hide_python_types
from earmark.cli.printing import print_refusal, say
from earmark.errors import EarmarkError, NoFit, OverQuota

# The sections of `earmark --help`, and the order within each. A command that none names goes into the last.
_SECTIONS = {
    "Claims": "claim move start confirm abort park resume release claims show tag history domain xml",
    "Waiting and booking": "queue book extend cancel",
    "The fleet": "apply host card group project usage model violations watch",
    "Plans": "plan drain rollout capacity replay",
    "OpenStack": "import-placement compare-placement export-placement nova bound-cards heal "
    "placement-manage placement-status",
    "Running Earmark": "serve token agent audit verify check backup restore",
}
_SECTION_OF = {name: section for section, names in _SECTIONS.items() for name in names.split()}


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        for name, command in self.commands.items():
            command.rich_help_panel = _SECTION_OF.get(name, [*_SECTIONS][-1])  # type: ignore[attr-defined]
        return [name for name in _SECTION_OF | dict(self.commands) if name in self.commands]


hide_python_types()
app = typer.Typer(
    cls=_Commands,
    help="Race-free placement for virtual machines and their GPUs.",
    epilog="Commands use the database earmark.db here, unless --db or --url names another fleet.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (
    claims,
    lifecycle,
    parking,
    queue,
    booking,
    domains,
    apply,
    hosts,
    cards,
    groups,
    projects,
    usage,
    models,
    tokens,
    bound,
    replay,
    watch,
    plans,
    rollouts,
    capacity,
    transfer,
    stand_ins,
    serve,
    verify,
    database,
    heal,
):
    app.add_typer(module.app)
app.add_typer(nova.app, name="nova")
app.add_typer(agent.app, name="agent")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"earmark {version('earmark')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def run(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The change has been made when it is printed, so no name may fail to print. JSON is UTF-8.
        sys.stdout.reconfigure(encoding="utf-8" if "--json" in arguments else None, errors="backslashreplace")
    try:
        app(arguments, prog_name="earmark")
    except EarmarkError as error:
        # A script reads the problem document from standard output, and its log still shows the cause.
        if "--json" in arguments:
            print_json(error.problem())
        if isinstance(error, NoFit):
            print_refusal(f"earmark: {error.detail}", error.reasons, error.hint)
        elif isinstance(error, OverQuota):
            print_refusal(f"earmark: {error.detail}", (), error.hint)
        else:
            for line in f"earmark: {error.detail}".splitlines():
                say(line, console=err)
        sys.exit(exit_code(error))
