"""`earmark verify`: race real calls on scratch hosts, and check the history against a separate model."""
