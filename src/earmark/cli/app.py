"""The commands, and how an error ends one. A command imports the engine only when it runs."""

import sys

import typer

from earmark.cli import agent, heal, nova, serve
from earmark.cli.common import err, exit_code
from earmark.errors import EarmarkError

app = typer.Typer(
    help="Race-free placement for virtual machines and their GPUs.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.add_typer(serve.app)
app.add_typer(heal.app)
app.add_typer(nova.app, name="nova")
app.add_typer(agent.app, name="agent")


@app.callback()
def options() -> None:
    pass


def run() -> None:
    try:
        app(prog_name="earmark")
    except EarmarkError as error:
        err.print(f"earmark: {error.detail}")
        sys.exit(exit_code(error))
