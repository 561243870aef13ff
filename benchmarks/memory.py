"""Peak memory for cases with one large input, passing and failing: python -m benchmarks.memory

The controller's peak is the kernel's own record of it. The total is the largest sum, over samples, of the resident
memory of the controller and all its descendants, with shared pages counted once.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from harness.case.strict_yaml import dump_yaml

CODE = "def model(x, xp, target):\n    return xp.tanh(x) * ({factor} if target.role == 'candidate' else 1)\n"
SAMPLE_SECONDS = 0.05


def family(pid: int) -> list[int]:
    children = []
    for file in Path(f"/proc/{pid}/task").glob("*/children"):
        children += map(int, file.read_text().split())
    return [pid, *(descendant for child in children for descendant in family(child))]


def mebibytes(pid: int, file: str, field: str) -> float:
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure(folder: Path, candidate: str) -> tuple[str, float, float]:
    """The verdict, and the peaks of the controller and of all processes."""
    command = [sys.executable, "-m", "harness", "run", folder / "case.yaml", "--candidate", candidate]
    process = subprocess.Popen([*command, "--out", folder / "out"], stdout=subprocess.DEVNULL)
    controller = total = 0.0
    while process.poll() is None:
        with suppress(OSError):  # a process ended while it was read
            controller = max(controller, mebibytes(process.pid, "status", "VmHWM:"))
            total = max(total, sum(mebibytes(pid, "smaps_rollup", "Pss:") for pid in family(process.pid)))
        time.sleep(SAMPLE_SECONDS)
    return json.loads((folder / "out" / "report.json").read_text())["results"][0]["verdict"], controller, total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mebibytes", type=int, nargs="+", default=[64, 1024], help="the input's size")
    parser.add_argument("--library", nargs="+", default=["torch", "jax", "cupy"])
    parser.add_argument("--factor", type=float, nargs="+", default=[1, 1.01], help="by which the candidate is off")
    parser.add_argument("--candidate", default="cpu", choices=["gpu", "cpu"])
    given = parser.parse_args()
    print("library  input MiB  verdict  controller MiB  all MiB  seconds")
    for size in given.mebibytes:
        for library in given.library:
            for factor in given.factor:
                inputs = {"x": {"shape": [size * 256, 1024]}}
                case = {"library": library, "inputs": inputs, "code": CODE.format(factor=factor), "timeout": 900}
                with tempfile.TemporaryDirectory() as folder:
                    Path(folder, "case.yaml").write_text(dump_yaml(case))
                    started = time.monotonic()
                    verdict, controller, total = measure(Path(folder), given.candidate)
                seconds = time.monotonic() - started
                print(f"{library:8} {size:9} {verdict:>8} {controller:15.0f} {total:8.0f} {seconds:8.0f}", flush=True)


if __name__ == "__main__":
    main()
