"""One typed client, with the same methods on a database or on a server."""

import os
from typing import Self

from earmark.client.agents import AgentCalls
from earmark.client.changes import ChangeCalls
from earmark.client.claims import ClaimCalls
from earmark.client.fleet import FleetCalls
from earmark.client.nova import NovaCalls
from earmark.client.parking import ParkingCalls
from earmark.client.plans import PlanCalls
from earmark.client.projects import ProjectCalls
from earmark.client.queue import QueueCalls
from earmark.client.rollouts import RolloutCalls


class Client(
    AgentCalls,
    ChangeCalls,
    ClaimCalls,
    FleetCalls,
    NovaCalls,
    ParkingCalls,
    PlanCalls,
    ProjectCalls,
    QueueCalls,
    RolloutCalls,
):
    """Made by `connect`. It is safe to share among threads. A failed call raises an EarmarkError."""

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(
    target: str | os.PathLike[str],
    *,
    token: str | None = None,
    ca_file: str | None = None,
    timeout: float = 60.0,
) -> Client:
    """Reach a server by its http(s) URL, or open a database by its path or URL, creating it if need be.

    Give the URLs of several replicas with commas between them, and each call goes to one that answers.
    """
    # Imported here so that an agent or a hook never loads the engine, nor a script the HTTP stack.
    text = os.fspath(target)
    if text.startswith(("http://", "https://")):
        from earmark.client.remote import RemoteTransport

        return Client(
            RemoteTransport([url for url in text.split(",") if url.strip()], token, ca_file, timeout)
        )
    from earmark.client.embedded import EmbeddedTransport

    return Client(EmbeddedTransport(text))
