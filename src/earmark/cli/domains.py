"""The flags that turn a claim into libvirt's XML."""

import sys
from pathlib import Path

from earmark.client.domain_xml import read_domain
from earmark.errors import InvalidInput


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
