"""The decisions: pure functions of a fleet, with no I/O, clock or randomness."""
