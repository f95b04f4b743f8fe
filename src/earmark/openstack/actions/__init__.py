"""The changes that Placement's clients and the Nova plug-in make, each as a function of a turn."""
