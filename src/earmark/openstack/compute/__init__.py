"""Asking Nova what Placement does not know, and having Nova carry out a drain."""
