"""`earmark serve`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from earmark.cli.common import DEFAULT_DATABASE
from earmark.cli.flags import option, switch

app = typer.Typer()

_DEFAULT_ADDRESS = "127.0.0.1:8778"


@app.command()
def serve(
    listen: Annotated[str | None, typer.Option(metavar="HOST:PORT", show_default=_DEFAULT_ADDRESS)] = None,
    native_listen: Annotated[
        str | None,
        option("--native-listen", "HOST:PORT", "Serve /v1, /ui and /metrics here, and not at --listen."),
    ] = None,
    db: Annotated[
        str | None, typer.Option(envvar="EARMARK_DB", metavar="PATH_OR_URL", show_default=DEFAULT_DATABASE)
    ] = None,
    auth: Annotated[
        Literal["token", "keystone", "noauth2"] | None,
        typer.Option(help="How callers are identified: token, unless the configuration says otherwise."),
    ] = None,
    config_file: Annotated[
        list[Path] | None,
        typer.Option(help="A placement.conf, over which flags win. Repeat it to add overrides."),
    ] = None,
    allow_empty: Annotated[
        bool, switch("--allow-empty", "Start though stock Placement's data was not imported.")
    ] = False,
    url_prefix: Annotated[
        str, typer.Option(metavar="PATH", help="Serve everything below this path too.")
    ] = "/placement",
    proxy_headers: Annotated[
        bool, switch("--proxy-headers", "Build links from a proxy's Forwarded or X-Forwarded-* headers.")
    ] = False,
    token_file: Annotated[
        Path | None, typer.Option(help="Where the first admin token goes: DB.token by default.")
    ] = None,
    tls_cert: Annotated[
        Path | None, typer.Option(help="Serve HTTPS with this PEM certificate chain.")
    ] = None,
    tls_key: Annotated[Path | None, typer.Option(help="Its key, if that is in a file of its own.")] = None,
    allow_remote_noauth: Annotated[
        bool, switch("--allow-remote-noauth", "Let noauth2 listen beyond loopback.")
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
    keep_usage: Annotated[
        float, typer.Option(min=1, max=36_500, metavar="DAYS", help="How long the accounts of use are kept.")
    ] = 400.0,
    log_format: Annotated[
        Literal["text", "json"] | None, typer.Option(help="Of the log on stderr.", show_default="text")
    ] = None,
    log_requests: Annotated[
        Literal["errors", "refused", "all"], typer.Option(help="Log answers from 500, from 400, or all.")
    ] = "errors",
) -> None:
    """Serve both APIs, the web page and the metrics."""
    from earmark.openstack.placement_conf import read_conf
    from earmark.server.options import Options
    from earmark.server.running import serve as run

    conf = read_conf(config_file or [])
    in_file = conf.earmark
    options = Options(
        database=db if db is not None else in_file.database or DEFAULT_DATABASE,
        listen=listen if listen is not None else in_file.listen or _DEFAULT_ADDRESS,
        native_listen=native_listen or in_file.native_listen,
        auth=auth or conf.auth_strategy or "token",
        token_file=token_file or in_file.token_file,
        tls_cert=tls_cert or in_file.tls_cert,
        tls_key=tls_key or in_file.tls_key,
        allow_remote_noauth=allow_remote_noauth,
        allow_empty=allow_empty,
        expiry_grace_seconds=expiry_grace,
        conf=conf,
        url_prefix=url_prefix,
        proxy_headers=proxy_headers,
        log_format=log_format,
        log_requests=log_requests,
        keep_retries_hours=keep_retries,
        keep_history_days=keep_history,
        keep_usage_days=keep_usage,
    )
    run(options)
