"""Why a request does not fit, and what would."""

from earmark.core.explain.refusal import explain

__all__ = ["explain"]
