"""`earmark model`."""

from pathlib import Path
from typing import Annotated

import typer

from earmark.cli import completing, flags
from earmark.cli.common import AsJson, DryRun, Where, connected, print_json, with_client
from earmark.cli.flags import argument
from earmark.cli.printing import note_dry_run, print_table, say
from earmark.client import Client
from earmark.core.wire.catalogue import ModelSpec, ModelView

app = typer.Typer(name="model", help="The catalogue of cards and their profiles.", no_args_is_help=True)

ModelName = Annotated[str, argument("MODEL", "Such as A100-40GB.", completing.models)]


@app.command("list")
@with_client
def list_models(client: Client, as_json: AsJson = False) -> None:
    """List card models."""
    models = client.models()
    if as_json:
        print_json({"models": models})
    else:
        rows = ((m.name, ",".join(m.modes), "built in" if m.built_in else "added") for m in models)
        print_table(("model", "modes", "source"), rows)


@app.command()
@with_client
def show(client: Client, name: ModelName, as_json: AsJson = False) -> None:
    """Show a model's profiles in each mode."""
    _print_model(client.get_model(name), as_json)


@app.command()
@connected
def add(
    where: Where,
    name: ModelName,
    file: Annotated[Path, argument("FILE", "Its modes, in YAML or JSON.")],
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Add a card model, or replace one."""
    body = flags.body_from(file, ModelSpec)
    with where.open_or_make(dry_run=dry_run) as client:
        _print_model(client.put_model(name, body, dry_run=dry_run), as_json)
    note_dry_run(dry_run)


@app.command()
@with_client
def remove(client: Client, name: ModelName) -> None:
    """Remove a model that was added."""
    client.delete_model(name)
    say(f"Removed the model {name}.")


def _print_model(model: ModelView, as_json: bool) -> None:
    if as_json:
        print_json(model)
        return
    rows = (
        (mode, name, f"{profile.size}/{layout.slots}", profile.max, ",".join(map(str, profile.starts or ())))
        for mode, layout in model.modes.items()
        for name, profile in layout.profiles.items()
    )
    print_table(("mode", "profile", "slots", "max", "starts"), rows)
