"""`earmark serve`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer

from earmark.cli.common import DEFAULT_DATABASE

app = typer.Typer()


class AuthChoice(StrEnum):
    token = "token"
    keystone = "keystone"
    noauth2 = "noauth2"


@app.command()
def serve(
    listen: Annotated[str, typer.Option(metavar="HOST:PORT")] = "127.0.0.1:8778",
    db: Annotated[str, typer.Option(envvar="EARMARK_DB", metavar="PATH_OR_URL")] = DEFAULT_DATABASE,
    auth: Annotated[
        AuthChoice | None,
        typer.Option(help="How callers are identified: token, unless the configuration says otherwise."),
    ] = None,
    config_file: Annotated[
        list[Path] | None,
        typer.Option(help="A placement.conf: Keystone, policy and CORS. Repeat it to add overrides."),
    ] = None,
    url_prefix: Annotated[
        str, typer.Option(metavar="PATH", help="Serve everything below this path too.")
    ] = "/placement",
    proxy_headers: Annotated[
        bool,
        typer.Option(
            "--proxy-headers", help="Build links from a proxy's Forwarded or X-Forwarded-* headers."
        ),
    ] = False,
    token_file: Annotated[
        Path | None, typer.Option(help="Where the first admin token goes: DB.token by default.")
    ] = None,
    tls_cert: Annotated[
        Path | None, typer.Option(help="Serve HTTPS with this PEM certificate chain.")
    ] = None,
    tls_key: Annotated[Path | None, typer.Option(help="Its key, if that is in a file of its own.")] = None,
    allow_remote_noauth: Annotated[
        bool, typer.Option("--allow-remote-noauth", help="Let noauth2 listen beyond loopback.")
    ] = False,
    expiry_grace: Annotated[
        float,
        typer.Option(
            min=0, metavar="SECONDS", help="No claim expires this soon after an outage or a restart."
        ),
    ] = 30.0,
    keep_retries: Annotated[
        float, typer.Option(min=0.001, metavar="HOURS", help="How long an Idempotency-Key is remembered.")
    ] = 24.0,
    keep_history: Annotated[
        float, typer.Option(min=0, metavar="DAYS", help="How long a released claim's history is kept.")
    ] = 30.0,
    log_format: Annotated[Literal["text", "json"], typer.Option(help="Of the log on stderr.")] = "text",
    log_requests: Annotated[
        Literal["errors", "refused", "all"], typer.Option(help="Log answers from 500, from 400, or all.")
    ] = "errors",
) -> None:
    """Serve both APIs, the web page and the metrics on one port."""
    from earmark.openstack.placement_conf import read_conf
    from earmark.server.options import Options
    from earmark.server.running import serve as run

    conf = read_conf(config_file or [])
    options = Options(
        db,
        listen,
        auth.value if auth else conf.auth_strategy or "token",
        token_file,
        tls_cert,
        tls_key,
        allow_remote_noauth,
        expiry_grace,
        conf,
        url_prefix,
        proxy_headers,
        log_format,
        log_requests,
        keep_retries,
        keep_history,
    )
    run(options)
