"""What changed between the environments of two reports, as steps that lead from one to the other."""

import re
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from harness.case.case import Case
from harness.envs.companions import family, is_cuda_part
from harness.report.record import Environment

_LIBRARIES = ("jax", "cupy", "torch")
_FOUNDATIONS = ("numpy", "scipy", "ml-dtypes")
# Packages that serve one library alone.
_BUILT_ON = {
    "jax": r"flax|optax|equinox|diffrax|chex|lineax|optimistix|orbax-.*",
    "torch": r"(pytorch-)?triton",
}


@dataclass(frozen=True)
class Changes:
    # The versions in the good environment.
    before: dict[str, str]
    # The new version of each package that changed, in the order in which they are applied.
    after: dict[str, str]
    # Differences that no environment can reproduce.
    notes: list[str]

    def pins(self, applied: int) -> dict[str, str]:
        return self.before | dict(list(self.after.items())[:applied])


def compare_environments(good: Environment, bad: Environment, case: Case, gpu: bool) -> Changes:
    shared = [name for name in good.packages if name in bad.packages and _bears_on(name, case, gpu)]
    changed = {name for name in shared if good.packages[name] != bad.packages[name]}
    # Companions are not pinned: they follow the library that brings them.
    leaders = changed & {"jax", case.spec.library}
    held = [
        name
        for name in shared
        if name in leaders or not (family(name) in leaders or ("torch" in leaders and is_cuda_part(name)))
    ]
    notes = [
        f"the reports also differ in {what}: {then} and {now}"
        for what in ("python", "driver", "gpus")
        if (then := getattr(good, what)) != (now := getattr(bad, what))
    ]
    if lone := sorted(
        name for name in good.packages.keys() ^ bad.packages.keys() if _bears_on(name, case, gpu)
    ):
        notes.append(f"only one of the reports has {', '.join(lone)}")
    return Changes(
        before={name: good.packages[name] for name in held},
        after={name: bad.packages[name] for name in sorted(changed.intersection(held), key=_depth)},
        notes=notes,
    )


def _bears_on(name: str, case: Case, gpu: bool) -> bool:
    """Another library's packages would cost gigabytes for each step, and change nothing."""
    if name == "gpucompat":
        return False
    if any(name == canonicalize_name(Requirement(text).name) for text in case.spec.requires):
        return True
    if not gpu and re.match(r"nvidia-|cuda-|jax-cuda|cupy", name):
        return False
    owner = next((head for head, pattern in _BUILT_ON.items() if re.fullmatch(pattern, name)), family(name))
    if owner not in _LIBRARIES or owner == case.spec.library:
        return True
    return case.spec.library == "script" or re.search(rf"\b(import|from) {owner}\b", case.code) is not None


def _depth(name: str) -> tuple[int, str]:
    """Dependencies go first: an old package mostly accepts a newer dependency, and seldom the reverse."""
    if name in _FOUNDATIONS:
        return _FOUNDATIONS.index(name) - len(_FOUNDATIONS), name
    return (0 if is_cuda_part(name) else 1 if family(name) in _LIBRARIES else 2), name
