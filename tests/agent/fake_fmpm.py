"""Fabric Manager on an HGX board, as `fmpm` shows it."""

import json

from tests.need.boards import PARTITIONS, address

UNINITIALIZED = -4
IN_USE = -7
NOT_CONFIGURED = -8
NO_CONNECTION = -9
NVLINK_ERROR = -10


class Fmpm:
    """Neither -a nor -d can be repeated. `failures` has the status for an option, and `after` runs last."""

    def __init__(self):
        self.active = set()
        self.calls = []
        self.failures = {}
        self.tells_buses = False
        self.after = lambda option: None

    def __call__(self, arguments):
        option = arguments[0]
        status = self.failures.get(option) or self.change(*arguments)
        self.after(option)
        return status % 256, "Failed." if status else json.dumps(self.listing()) * (option == "-l")

    def change(self, option, number=""):
        if option == "--set-activated-list":
            self.failures.clear()
        elif option == "-a":
            if any(set(PARTITIONS[other]) & set(PARTITIONS[int(number)]) for other in self.active):
                return IN_USE
            self.active.add(int(number))
        elif option == "-d":
            if int(number) not in self.active:
                return UNINITIALIZED
            self.active.remove(int(number))
        self.calls += [f"{option} {number}".strip()] * (option != "-l")
        return 0

    def listing(self):
        def gpu(module):
            bus = f"0000{address(module).upper()}" if self.tells_buses else ""
            return {"physicalId": module, "uuid": "", "pciBusId": bus, "maxNumNvLinks": 18}

        partitions = [
            {"partitionId": at, "isActive": int(at in self.active), "gpuInfo": list(map(gpu, some))}
            for at, some in enumerate(PARTITIONS)
        ]
        return {"version": 1, "numPartitions": len(partitions), "partitionInfo": partitions}
