"""`library: script` with a real Julia. The fault is planted, so no GPU is needed."""

import shutil
import subprocess
import sys

import pytest

from harness.case.loader import load_one
from harness.debug.export import attach
from harness.engine.engine import Engine
from harness.engine.options import Options

pytestmark = pytest.mark.skipif(shutil.which("julia") is None, reason="julia is not on PATH")

PROGRAM = r"""
function read_npy(name)
    open(joinpath(ENV["GPUCOMPAT_IN"], name * ".npy")) do file
        skip(file, 8)
        skip(file, read(file, UInt16))
        collect(reinterpret(Float32, read(file)))
    end
end

function write_npy(name, values::Vector{Float32})
    header = rpad("{'descr': '<f4', 'fortran_order': False, 'shape': ($(length(values)),)}", 117) * "\n"
    open(joinpath(ENV["GPUCOMPAT_OUT"], name * ".npy"), "w") do file
        write(file, b"\x93NUMPY\x01\x00", UInt16(length(header)), header, values)
    end
end

x = read_npy("x")
fault = ENV["GPUCOMPAT_ROLE"] == "candidate" ? ARGS[1] : "none"
fault == "error" && error("Scalar indexing is disallowed.")
write_npy("output", tanh.(x))
write_npy("grad.x", (1 .- tanh.(x) .^ 2) .* (fault == "gradient" ? 2f0 : 1f0))
"""


@pytest.mark.parametrize(
    ("fault", "mode", "printed"),
    [
        ("none", None, ""),
        ("gradient", "wrong_result", "grad.x: "),
        ("error", "scalar_indexing", "Scalar indexing is disallowed"),
    ],
)
def test_julia_program_is_judged_and_exported(tmp_path, fault, mode, printed):
    (tmp_path / "repro.jl").write_text(PROGRAM)
    (tmp_path / "case.yaml").write_text(
        f"library: script\ninputs: {{x: {{shape: [8]}}}}\ncommand: [julia, repro.jl, {fault}]\n"
    )
    case, files = load_one(str(tmp_path / "case.yaml")), {}
    with Engine(Options(candidate="cpu", repeat=1)) as engine:
        result = engine.run(case)
        attach(engine, case, result, files)
    if mode is None:
        assert result.verdict == "pass" and [diff.name for diff in result.diffs] == ["output", "grad.x"]
        return
    assert result.failure.mode == mode
    assert result.failure.names == (["grad.x"] if fault == "gradient" else [])
    (tmp_path / "repro.jl").unlink()
    (tmp_path / "repro.py").write_bytes(files[result.script])
    ran = subprocess.run([sys.executable, tmp_path / "repro.py"], capture_output=True, text=True)
    assert ran.returncode == 1 and printed in ran.stdout + ran.stderr
