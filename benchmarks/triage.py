"""Time `gpucompat triage` on 20 MB inputs, ordinary and awkward. Exits 1 if one takes 10 s or is misread."""

import base64
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

SIZE = 20_000_000
LIMIT_SECONDS = 10
ERROR = "\nRuntimeError: cuDNN error: CUDNN_STATUS_BAD_PARAM\n"


def filled(pieces: Iterator[str], size: int = SIZE) -> str:
    """Text of about this size, with the error in its very middle."""
    taken, length = [], 0
    while length < size - 20_000:
        taken.append(next(pieces))
        length += len(taken[-1])
    taken.insert(len(taken) // 2, ERROR)
    return "".join(taken)


def repeated(piece: str, size: int = SIZE) -> str:
    return filled((piece * (1000 // len(piece)) for _ in count()), size)


def noise() -> str:
    return base64.b64encode(random.randbytes(60)).decode()


INPUTS: dict[str, Callable[[], bytes]] = {
    "training log": lambda: filled(f"step {n} on cuda:0, loss {1 / n}\n" for n in count(1)).encode(),
    "UTF-16 log": lambda: filled((f"étape {n}\n" for n in count()), SIZE // 2).encode("utf-16"),
    "notebook": lambda: json.dumps({"text": filled((f"{n}\n" for n in count()), SIZE * 4 // 5)}).encode(),
    "distinct lines": lambda: filled(f"{noise()}\n" for _ in count()).encode(),
    "distinct errors": lambda: filled(f"ValueError: {noise()}\n" for _ in count()).encode(),
    "stack frames": lambda: filled(f'  File "/{noise()}.py", line 1, in f\n    f()\n' for _ in count()).encode(),
    "short lines": lambda: repeated("a\n").encode(),
    "one line of letters": lambda: repeated("a").encode(),
    "one line of spaces": lambda: repeated(" ").encode(),
    "one line of digits": lambda: repeated("1.").encode(),
    "one line of near misses": lambda: repeated("the derivative for cuda version [1] at \x1b[ ").encode(),
}


def main() -> int:
    random.seed(0)
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.txt")
        for name, make in INPUTS.items():
            path.write_bytes(make())
            start = time.perf_counter()
            output = subprocess.check_output([sys.executable, "-m", "harness", "triage", "--json", path])
            seconds, mode = time.perf_counter() - start, json.loads(output)["mode"]
            print(f"{name:26}{path.stat().st_size / 1e6:5.1f} MB{seconds:6.1f} s  {mode}", flush=True)
            failed |= seconds >= LIMIT_SECONDS or mode != "bad_param"
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
