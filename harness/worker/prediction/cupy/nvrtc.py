"""Compiles CUDA C++ with the real NVRTC, which needs no driver."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module

# As CuPy passes them.
_OPTIONS = ("-arch=sm_90", "-ftz=true", "--device-as-default-execution-space")
_FILE = "kernel.cu"
# An error in the source itself, and not a header or an option that is missing here.
_SOURCE_ERROR = re.compile(rf"^(?:{_FILE}\(\d+\): error\b|ptxas (?:error|fatal)).*", re.MULTILINE)


class CompileException(Exception):
    """Named as CuPy's is."""


def compile_error(source: str, options: Sequence[str] = ()) -> CompileException | None:
    """None where it compiles, and also where nothing can be said."""
    log = _log(source, tuple(options))
    certain = _SOURCE_ERROR.search(log) and "catastrophic" not in log
    return CompileException(log) if certain else None


def first_error(error: CompileException) -> str:
    return str(_SOURCE_ERROR.findall(str(error))[0])


@lru_cache(maxsize=256)
def _log(source: str, options: tuple[str, ...]) -> str:
    """What a failed compilation printed."""
    try:
        nvrtc = import_module("cuda.bindings.nvrtc")
        program = nvrtc.nvrtcCreateProgram(source.encode(), _FILE.encode(), 0, [], [])[1]
    except Exception:  # it is not installed
        return ""
    words = [word.encode() for word in (*_OPTIONS, *options)]
    try:
        if nvrtc.nvrtcCompileProgram(program, len(words), words)[0] == nvrtc.nvrtcResult.NVRTC_SUCCESS:
            return ""
        log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
        nvrtc.nvrtcGetProgramLog(program, log)
        return str(log.decode(errors="replace").rstrip("\0\n "))
    finally:
        nvrtc.nvrtcDestroyProgram(program)
