"""Where the public traces are. docs/replay.md says where to get them."""

import argparse
import os
import sys
from pathlib import Path


class Traces:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def gpu(self, name: str) -> tuple[Path, Path]:
        hosts, requests = "openb_node_list_gpu_node.csv", f"openb_pod_list_{name}.csv"
        return self._file("alibaba-gpu-2023", hosts), self._file("alibaba-gpu-2023", requests)

    def groups(self) -> tuple[Path, Path, Path]:
        hosts, requests, racks = "PM_res.csv", "VM_data_C1.csv", "topology_provider.csv"
        return tuple(self._file("topology-groups", name) for name in (hosts, requests, racks))

    def kth(self) -> Path:
        return self._file("kth-sp2", "KTH-SP2_log.swf.gz")

    def itp(self) -> list[Path]:
        return [self._file("microsoft-itp", f"cluster{number:02}.csv.gz") for number in range(1, 11)]

    def _file(self, folder: str, name: str) -> Path:
        path = self._directory / folder / name
        if not path.is_file():
            sys.exit(f"{path} is missing. Set TRACES to the traces' directory: see docs/replay.md.")
        return path


def options(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    default = os.environ.get("TRACES", "../shared/data")
    parser.add_argument(
        "--traces", type=lambda text: Traces(Path(text)), default=default, metavar="DIRECTORY"
    )
    parser.add_argument("--seeds", type=lambda text: range(42, 42 + int(text)), default="10", metavar="COUNT")
    return parser
