"""`earmark token`."""

from typing import Annotated

import typer

from earmark.cli import completing
from earmark.cli.common import AsJson, Where, connected, err, print_json, with_client
from earmark.cli.flags import argument, is_known, option
from earmark.cli.printing import print_table, say, time_text
from earmark.cli.queue_flags import seconds_from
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
        rows = (
            (t.name, t.role, t.host, t.project, time_text(t.created_at), time_text(t.expires_at))
            for t in tokens
        )
        print_table(("token", "role", "host", "project", "created", "expires"), rows, empty="No tokens yet.")


@app.command(epilog="Example: earmark token create gpu-1 --host gpu-1 > gpu-1.token")
@connected
def create(
    where: Where,
    name: Annotated[str, argument("NAME", "What histories and logs will call its holder.")],
    role: Annotated[
        Role | None, typer.Option(help="The default is reader, host with --host, or member with --project.")
    ] = None,
    host: Annotated[
        str | None, option("--host", "HOST", "The one host that it acts for.", None, completing.hosts)
    ] = None,
    project: Annotated[str | None, option("--project", "NAME", "The project that a member acts for.")] = None,
    ttl: Annotated[
        str | None, option("--ttl", "TIME", "How long it lasts: 12h, 30d. A member's default is 90d.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a token, and print its secret."""
    role = role or ("host" if host else "member" if project else "reader")
    seconds = seconds_from("--ttl", ttl)
    with where.open(create=True) as client:
        token = client.create_token(name, role, host=host, project=project, ttl=seconds)
        if project is not None and not is_known(client.get_project, project):
            say(f"The project {project} is not declared, so it has no limit.", "dim", err)
    if as_json:
        print_json(token)
    else:
        say(token.secret)
        until = f", good until {time_text(token.expires_at)}" if token.expires_at else ""
        say(f"That is the {token.role} token {token.name}{until}. It will not be shown again.", "dim", err)


@app.command()
@with_client
def revoke(
    client: Client, name: Annotated[str, argument("NAME", "A token's name.", completing.tokens)]
) -> None:
    """Revoke a token, at once and on every replica."""
    client.revoke_token(name)
    say(f"Revoked the token {name}.")
