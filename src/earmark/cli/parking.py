"""`earmark park` and `earmark resume`."""

from typing import Annotated

import typer

from earmark.cli import completing, queue_flags, waiting
from earmark.cli.claim_views import print_claims
from earmark.cli.common import AsJson, DryRun, with_client
from earmark.cli.domains import AsXml, Into, print_xml, read_definition, wants_xml
from earmark.cli.flags import ClaimName, option, switch
from earmark.cli.printing import note_dry_run
from earmark.client import Client
from earmark.errors import InvalidInput

app = typer.Typer()


@app.command(epilog="Example: virsh shutdown desk-1, and once it is off: earmark park desk-1")
@with_client
def park(
    client: Client,
    name: ClaimName,
    force: Annotated[bool, switch("--force", "Even if the host's agent last saw the VM running.")] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Give back a stopped VM's GPUs, CPUs and memory. It keeps its name, disk, groups and history."""
    print_claims([client.park(name, force=force, dry_run=dry_run)], as_json)
    note_dry_run(dry_run)


@app.command(epilog="Example: earmark resume desk-1 --into desk-1.xml")
@with_client
def resume(
    client: Client,
    name: ClaimName,
    host: Annotated[
        str | None, option("--host", "HOST", "On this host, and not its own.", None, completing.hosts)
    ] = None,
    anywhere: Annotated[bool, switch("--anywhere", "On any host that has room.")] = False,
    wait: queue_flags.Wait = False,
    as_xml: AsXml = False,
    into: Into = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Take again what a parked VM gave back, before it starts. Its devices are new ones."""
    as_xml = wants_xml(as_xml, into, as_json)
    definition = read_definition(into)
    if wait and (host or anywhere or dry_run):
        raise InvalidInput("--wait does not go with --host, --anywhere or --dry-run.")
    if wait and client.get_claim(name).parked_at is not None:
        waiting.granted(client, client.queue_resume(name), cancel_if_interrupted=True, done="finished")
    claim = client.resume(name, host=host, anywhere=anywhere, dry_run=dry_run)
    if as_xml:
        print_xml(client, claim, definition)
    else:
        print_claims([claim], as_json)
    note_dry_run(dry_run)
