"""`earmark token`."""

from typing import Annotated

import typer

from earmark.cli import completing
from earmark.cli.common import AsJson, Where, connected, err, print_json, with_client
from earmark.cli.flags import argument, option
from earmark.cli.printing import print_table, say, time_text
from earmark.client import Client
from earmark.core.model import Role

app = typer.Typer(name="token", help="Make and revoke access tokens.", no_args_is_help=True)


@app.command("list")
@with_client
def list_tokens(client: Client, as_json: AsJson = False) -> None:
    """List tokens. Their secrets are not kept."""
    tokens = client.tokens()
    if as_json:
        print_json({"tokens": tokens})
    else:
        rows = ((token.name, token.role, token.host, time_text(token.created_at)) for token in tokens)
        print_table(("token", "role", "host", "created"), rows, empty="No tokens yet.")


@app.command(epilog="Example: earmark token create gpu-1 --host gpu-1 > gpu-1.token")
@connected
def create(
    where: Where,
    name: Annotated[str, argument("NAME", "What histories and logs will call its holder.")],
    role: Annotated[Role | None, typer.Option(help="The default is reader, or host with --host.")] = None,
    host: Annotated[
        str | None, option("--host", "HOST", "The one host that it acts for.", None, completing.hosts)
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a token, and print its secret."""
    with where.open(create=True) as client:
        token = client.create_token(name, role or ("host" if host else "reader"), host=host)
    if as_json:
        print_json(token)
    else:
        say(token.secret)
        say(f"That is the {token.role} token {token.name}. It will not be shown again.", "dim", err)


@app.command()
@with_client
def revoke(
    client: Client, name: Annotated[str, argument("NAME", "A token's name.", completing.tokens)]
) -> None:
    """Revoke a token, at once and on every replica."""
    client.revoke_token(name)
    say(f"Revoked the token {name}.")
