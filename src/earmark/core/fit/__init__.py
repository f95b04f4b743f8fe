"""Every way in which one demand fits one host."""
