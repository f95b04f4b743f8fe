"""Reading and repairing an OpenStack cloud over its REST APIs. What to repair is decided in `reconcile`."""
