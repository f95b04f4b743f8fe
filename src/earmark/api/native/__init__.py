"""The native API over HTTP."""

from earmark.api.native.app import NativeApi

__all__ = ["NativeApi"]
