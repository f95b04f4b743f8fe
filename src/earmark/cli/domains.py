"""`earmark xml`, and the flags that turn a claim into libvirt's XML."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from earmark.cli.common import Where, connected
from earmark.cli.flags import ClaimName, option, switch
from earmark.client import Client
from earmark.client.domain_xml import read_domain
from earmark.core.wire.claims import ClaimView
from earmark.errors import InvalidInput

app = typer.Typer()

AsXml = Annotated[bool, switch("--xml", "Print libvirt's <metadata> and <hostdev> elements.")]
Into = Annotated[
    Path | None, option("--into", "FILE", "Print this domain definition with the XML merged in. - is stdin.")
]


@app.command(epilog="Example: virsh dumpxml --inactive db-1 | earmark xml db-1 --into - > db-1.xml")
@connected
def xml(
    where: Where,
    name: ClaimName,
    into: Into = None,
    moved: Annotated[bool, switch("--moved", "For the destination of the claim's move.")] = False,
) -> None:
    """Print a claim's <metadata> and <hostdev> elements for libvirt."""
    definition = read_definition(into)
    with where.open() as client:
        print_xml(client, client.get_claim(name), definition, moved=moved)


def wants_xml(as_xml: bool, into: Path | None, as_json: bool) -> bool:
    if (as_xml or into) and as_json:
        raise InvalidInput("Give --xml or --json, and not both.")
    return as_xml or into is not None


def print_xml(client: Client, claim: ClaimView, definition: bytes | None, *, moved: bool = False) -> None:
    # XML with no declaration is UTF-8, whatever the terminal is.
    sys.stdout.buffer.write(client.domain_xml(claim, definition, moved=moved).encode())


def read_definition(path: Path | None) -> bytes | None:
    """Read and check it before anything is claimed, so that a bad file leaves no claim behind."""
    if path is None:
        return None
    try:
        definition = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
        read_domain(definition)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error.detail}") from None
    return definition
