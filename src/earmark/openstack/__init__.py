"""All that is about OpenStack: the Placement API, the calls of the Nova plug-in, healing and transfers."""
