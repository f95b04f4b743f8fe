"""The service under test, by its URLs."""

from contextlib import closing, suppress
from typing import Literal

from earmark.client import connect
from earmark.errors import EarmarkError, InvalidInput
from earmark.tools.verify.native import NativeTarget
from earmark.tools.verify.placement import PlacementTarget
from earmark.tools.verify.racing import Target

Api = Literal["auto", "native", "placement"]
_WAIT_SECONDS = 30.0


class Service:
    def __init__(self, urls: str, token: str, api: Api, ca_file: str | None) -> None:
        self._urls = [url.strip() for url in urls.split(",") if url.strip()]
        if not self._urls or not all(url.startswith(("http://", "https://")) for url in self._urls):
            raise InvalidInput(
                f"--url takes addresses that start with http:// or https://, and not {urls!r}."
            )
        self._token = token
        self._ca_file = ca_file
        self.native = api == "native"
        if api == "auto":
            with closing(self._placement(self._urls, {})) as probe:
                self.native = probe.is_earmark()

    def targets(self, count: int) -> list[Target]:
        """Callers that each prefer another replica."""
        urls = self._urls
        turned = [urls[n % len(urls) :] + urls[: n % len(urls)] for n in range(count)]
        if not self.native:
            names: dict[str, str] = {}
            return [self._placement(own, names) for own in turned]
        return [
            NativeTarget(
                connect(",".join(own), token=self._token, ca_file=self._ca_file, timeout=_WAIT_SECONDS)
            )
            for own in turned
        ]

    def forget_class(self) -> None:
        """Only the Placement API can remove a resource class. One that stays does no harm."""
        with closing(self._placement(self._urls, {})) as target, suppress(EarmarkError):
            target.forget_class()

    def _placement(self, urls: list[str], names: dict[str, str]) -> PlacementTarget:
        return PlacementTarget(urls, self._token, self._ca_file, _WAIT_SECONDS, names)
