"""One process that serves everything on one port."""
