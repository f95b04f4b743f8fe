"""What Nova does not show of a server's root: whether it is a volume, and the properties of its image.

Glance and Cinder are optional. What they do not give stays unknown, and the reconciler allows for that.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from earmark.openstack.heal.api import Api, CloudCall, CloudError, linked_pages, read, read_if_there
from earmark.openstack.heal.nova import Listed, Nova, image_from
from earmark.openstack.reconcile.cloud import Image, Server


class _Attachment(Struct):
    server_id: str | None = None
    device: str | None = None


class _Volume(Struct):
    id: str
    attachments: list[_Attachment] = []
    volume_image_metadata: dict[str, Any] | None = None


class Disks:
    def __init__(self, api: Api, nova: Nova) -> None:
        self._api = api
        self._nova = nova
        self._images: dict[str, Image | None] = {}
        self._glance_failed = False

    def complete_all(self, listed: list[Listed]) -> list[Server]:
        """By page, and by distinct image."""
        # (server, device) -> the properties of the volume there
        attached: dict[tuple[str | None, str], Image] = {}
        if any(each.volumes for each in listed):
            with suppress(CloudError):
                attached = {
                    (attachment.server_id, _device(attachment.device)): image_from(
                        volume.volume_image_metadata or {}
                    )
                    for volume in self._volumes()
                    for attachment in volume.attachments
                }
        return [
            self._completed(each, attached.get((each.server.uuid, _device(each.root_device))), None)
            for each in listed
        ]

    def complete(self, listed: Listed) -> Server:
        """Only Nova can say for certain that no volume is the root."""
        if not listed.volumes or listed.root_device is None:
            return self._completed(listed, None, None)
        volumes = {
            _device(device): uuid for device, uuid in self._nova.volumes_by_device(listed.server.uuid).items()
        }
        root = volumes.get(_device(listed.root_device))
        properties = None
        if root is not None:
            with suppress(CloudError):
                volume = read(self._api, CloudCall("block_storage", f"/volumes/{root}"), _Volume, "volume")
                properties = image_from(volume.volume_image_metadata or {})
        return self._completed(listed, properties, root is not None)

    def _completed(self, listed: Listed, root_volume: Image | None, on_volume: bool | None) -> Server:
        server = listed.server
        if server.on_volume is None:
            server = replace(server, on_volume=True if root_volume is not None else on_volume)
        if server.image is None:
            server = replace(server, image=self._image(listed.image) if listed.image else root_volume)
        return server

    def _image(self, uuid: str) -> Image | None:
        if uuid not in self._images and not self._glance_failed:
            try:
                found = read_if_there(self._api, CloudCall("image", f"/images/{uuid}"), dict[str, Any])
            except CloudError as error:
                found = None
                self._glance_failed = error.answer is None
            self._images[uuid] = None if found is None else image_from(found)
        return self._images.get(uuid)

    def _volumes(self) -> Iterable[_Volume]:
        call = CloudCall("block_storage", "/volumes/detail", {"all_tenants": 1, "status": "in-use"})
        return linked_pages(self._api.send, call, list[_Volume], "volumes")


def _device(path: str | None) -> str:
    return (path or "").rpartition("/")[2]
