"""The native API as data: for each area, its bodies, its answers and its routes."""
