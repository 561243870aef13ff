"""The reference's arrays on disk, step by step, and how the candidate's differ from them."""

from __future__ import annotations

import hashlib
import json
import math
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from harness.worker.numbers import EPSILON, dtype_name, dtype_of, is_inexact, widen

_MOST_BYTES = 2 << 30
_MOST_FINDINGS = 500
# By rounding unit: the relative error that another order of summation stays below, and a clear fault's.
_LIMITS = ((EPSILON["float64"], 1e-11, 1e-6), (EPSILON["float32"], 2e-5, 1e-3))


@dataclass(eq=False)
class Step:
    """One operation, or the end of one layer."""

    key: str
    label: str
    # The reference took this step too.
    shared: bool
    # Its results have other valid values, as singular vectors and the index of a tie do.
    ambiguous: bool = False
    met: Counter[str] = field(default_factory=Counter)

    def __str__(self) -> str:
        return self.label if self.shared else f"{self.label}, which only the candidate runs"


class Tape:
    def __init__(self, folder: str, recording: bool, floor: float) -> None:
        self.recording, self.floor = recording, floor
        self.findings: list[dict[str, Any]] = []
        self._index_path = Path(folder, "tape.json")
        self._file = Path(folder, "tape").open("wb" if recording else "rb")  # noqa: SIM115
        # By step and slot: the offset, type and shape of an array.
        self._index: dict[str, dict[str, Any]] = {} if recording else json.loads(self._index_path.read_text())
        self._offsets: dict[bytes, int] = {}
        self._counts: Counter[str] = Counter()

    def __enter__(self) -> Tape:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
        if self.recording:
            self._index_path.write_text(json.dumps(self._index))

    def step(self, place: str, label: str) -> Step:
        """Steps match by place and count, so one side's extra steps do not put the rest out of line."""
        self._counts[place] += 1
        key = f"{place}#{self._counts[place]}"
        if self.recording:
            self._index[key] = {}
        return Step(key, label, key in self._index)

    def meet(
        self, step: Step, slot: str, array: np.ndarray, blame: str | None, fed: np.ndarray | None = None
    ) -> np.ndarray | None:
        """Record an array, or compare it. Gives the reference's where the candidate should take that.

        A difference is put down to `blame`. `fed` is what the array was computed from.
        """
        step.met[slot] += 1
        slot = f"{slot}#{step.met[slot]}"
        if self.recording:
            self._record(step, slot, array)
            return None
        offset, dtype, shape = self._index.get(step.key, {}).get(slot, (0, None, None))
        if (dtype, shape) != (dtype_name(array), list(array.shape)):
            return None
        self._file.seek(offset)
        content = self._file.read(array.nbytes)
        if content == array.tobytes():
            return None
        expected = np.frombuffer(content, dtype_of(dtype)).reshape(shape)
        if blame is not None and len(self.findings) < _MOST_FINDINGS:
            self._weigh(expected, array, fed, blame, step.ambiguous and slot.startswith("out"))
        return expected

    def _record(self, step: Step, slot: str, array: np.ndarray) -> None:
        content = array.tobytes()
        digest = hashlib.sha256(content).digest()  # most arrays are met twice: leaving a step, and entering one
        if digest not in self._offsets:
            if self._file.tell() + len(content) > _MOST_BYTES:
                return
            self._offsets[digest] = self._file.tell()
            self._file.write(content)
        self._index[step.key][slot] = self._offsets[digest], dtype_name(array), list(array.shape)

    def _weigh(
        self, expected: np.ndarray, found: np.ndarray, fed: np.ndarray | None, blame: str, ambiguous: bool
    ) -> None:
        unit = max(EPSILON.get(dtype_name(found), 0.0), self.floor)
        least, clear = next((limits[1:] for limits in _LIMITS if unit <= limits[0]), (2 * unit, 8 * unit))
        with np.errstate(all="ignore"):
            # What is left of a sum that cancels is noise, in proportion to its terms.
            noise = 64 * min(unit, EPSILON["float32"]) * _norm(fed) if fed is not None else 0.0
            error = _error(expected, found, noise) if is_inexact(found) else math.inf
        if error > least:
            self.findings.append(
                {"blame": blame, "error": min(error, 1e30), "clear": error > clear, "ambiguous": ambiguous}
            )


def _norm(array: np.ndarray) -> float:
    return float(np.linalg.norm(widen(array)[np.isfinite(widen(array))])) if is_inexact(array) else 0.0


def _error(expected: np.ndarray, found: np.ndarray, noise: float) -> float:
    """The largest difference, as a share of the largest value."""
    ours, theirs = widen(expected), widen(found)
    alike = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    gaps = np.abs(ours - theirs)[~alike]
    if not np.isfinite(gaps).all():
        return math.inf
    if np.linalg.norm(gaps) <= noise:
        return 0.0
    # A mask's -1e30 is the same on both sides, and must not set the scale.
    sizes = np.abs(ours[np.isfinite(ours) & (~alike | (np.abs(ours) < 1e9))])
    return float(gaps.max() / sizes.max())
