"""Spares Inductor the part of a first compilation that depends on the machine alone."""

from __future__ import annotations

import fcntl
import hashlib
import os
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import torch


def remember_toolchain_checks() -> None:
    """Inductor builds and loads a test program for each of the CPU's instruction sets, which can take over a minute.

    That says nothing of a case, so a success is kept for the machine. The hook is private: without it, time is lost.
    """
    module, folder = sys.modules.get("torch._inductor.cpu_vec_isa"), os.environ.get("GPUCOMPAT_MACHINE_CACHE")
    fingerprint = getattr(module, "_get_isa_dry_compile_fingerprint", None)
    if module is None or not folder or not fingerprint or not hasattr(module.VecISA, "check_build"):
        return
    check_build = module.VecISA.check_build

    def remembered(isa: Any, code: str) -> Any:
        facts = [torch.__file__, str(isa), fingerprint(isa.build_arch_flags()), code]
        path = Path(folder, "inductor", hashlib.sha256("\0".join(facts).encode()).hexdigest()[:32])
        with ExitStack() as stack:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                record = stack.enter_context(path.open("ab", buffering=0))
                fcntl.flock(record, fcntl.LOCK_EX)  # workers that start together wait for the first
            except OSError:
                return check_build(isa, code)
            if os.fstat(record.fileno()).st_size:
                return True
            if works := check_build(isa, code):
                with suppress(OSError):
                    record.write(b"works\n")
            return works

    module.VecISA.check_build = remembered
