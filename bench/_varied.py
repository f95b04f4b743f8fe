"""Hosts that all differ and requests of many sizes, as a real fleet has."""

import itertools
import random

Size = tuple[int, int]
LIKE_HOST, LIKE_SIZE = (64, 262144), (2, 4096)


def host_size(chance: random.Random) -> Size:
    """In vCPUs and MiB. Firmware and the host's own needs take a few GiB, and never the same few."""
    gibibytes = chance.choice([256, 512, 768, 1024])
    return chance.choice([64, 96, 128, 192]), gibibytes * 1024 - chance.randrange(9096)


def request_sizes(chance: random.Random, count: int = 1000) -> list[Size]:
    """Drawn from 1 to 16 vCPUs by 1 to 64 GiB."""
    return chance.sample(list(itertools.product(range(1, 17), range(1024, 65537, 1024))), count)
