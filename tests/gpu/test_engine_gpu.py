"""What only a real GPU can show."""

import os

import numpy as np
import pytest

import harness
from harness.case.discovery import bundled_folder
from harness.case.loader import load_one
from harness.engine.engine import Engine
from harness.engine.options import Options
from harness.worker.linux import state_and_parent
from tests.planted import KINDS, agreement, codes, tags, torch_model

pytestmark = pytest.mark.gpu

LIBRARIES = ["jax", "torch", "cupy"]
DENSE = "def model(x, xp):\n    return xp.tanh(x @ x.T)"


@pytest.fixture(scope="module")
def engine():
    with Engine(Options(candidate="gpu", slots=os.cpu_count())) as engine:
        yield engine


@pytest.fixture
def judge(engine, write_case):
    return lambda *args, **keys: engine.run(load_one(str(write_case(*args, **keys))))


def bundled(name, **keys):
    return load_one(str(next(bundled_folder().rglob(f"{name}.yaml")))).changed(**keys)


def test_a_device_side_assert_spares_its_neighbours(engine, judge):
    before = judge(DENSE, library="torch")
    fault = engine.run(bundled("embedding-index-out-of-range", expect=[]))
    after = judge(DENSE, library="torch")
    assert (before.verdict, fault.verdict, fault.failure.mode, after.verdict) == (
        "pass",
        "fail",
        "device_fault",
        "pass",
    )


@pytest.mark.parametrize(
    ("library", "keys"),
    [
        ("jax", {"code": DENSE, "env": {"JAX_PLATFORMS": "cpu"}}),
        ("torch", {"code": "def model(x):\n    return x.cpu() * 2"}),
        ("cupy", {"code": DENSE, "env": {"CUDA_VISIBLE_DEVICES": ""}}),
    ],
)
def test_a_fall_back_to_the_cpu_is_an_environment_failure(judge, library, keys):
    assert tags(judge(library=library, **keys))[:3] == ("fail", "environment", "candidate")


@pytest.mark.parametrize(
    ("precision", "verdict", "note"), [("auto", "pass", "tf32"), ("float32", "fail", "tf32_refused")]
)
def test_tf32_passes_unless_the_case_asks_for_float32(judge, precision, verdict, note):
    inputs = {"x": {"shape": [128, 256]}}
    result = judge("def model(x):\n    return x @ x.T[:, :64]", library="jax", inputs=inputs, precision=precision)
    assert (result.verdict, note in codes(result)) == (verdict, True), result


@pytest.mark.parametrize("setting", ["pass", "torch.backends.fp32_precision = 'tf32'"])
@pytest.mark.parametrize(("precision", "verdict"), [("auto", "pass"), ("float32", "fail")])
def test_pytorch_s_tf32_goes_off_however_it_was_set(judge, setting, precision, verdict):
    code = f"import torch\n{setting}\ndef model(x, w):\n    return torch.conv2d(x, w).flatten(2) @ x.flatten(2).mT"
    inputs = {"x": {"shape": [8, 64, 32, 32]}, "w": {"shape": [64, 64, 1, 1]}}
    result = judge(code, library="torch", inputs=inputs, precision=precision, operations="always")
    assert result.verdict == verdict and {"tf32", "tf32_refused"} & set(codes(result)), result


@pytest.mark.parametrize(
    ("library", "expression"),
    [("torch", "xp.nn.functional.dropout(x)"), ("cupy", "x * xp.random.rand(4, 5).astype(x.dtype)")],
)
@pytest.mark.parametrize(("fault", "verdict"), [(1, "pass"), (1.2, "fail")])
def test_a_model_that_draws_is_compared_with_equal_draws(judge, library, expression, fault, verdict):
    code = f"def model(x, xp, target):\n    return {expression} * ({fault} if target.role == 'candidate' else 1)"
    result = judge(code, library=library)
    assert (result.verdict, "same_draws" in codes(result)) == (verdict, True), result


@pytest.mark.parametrize(
    ("library", "expression"),
    [
        ("jax", "x[1, 2] * xp.asarray([1.0, 2, 3, 4, 5]) + xp.linalg.cholesky(x.T @ x + xp.eye(5))"),
        ("torch", "xp.linalg.cholesky(x.T @ x + xp.eye(5).to(x)) * xp.tensor(2.0, device=x.device)"),
        ("cupy", "xp.asarray([1, 2], x.dtype)[0] * x * xp.bincount((x.ravel() > 0).astype('i4'))[0]"),
    ],
)
def test_uploads_and_a_librarys_own_waits_are_no_host_reads(judge, library, expression):
    result = judge(
        f"def model(x, xp):\n    return {expression}", library=library, forbid_host_reads=True, gradient=False
    )
    assert result.verdict == "pass", result


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_read_is_forbidden_only_on_request(judge, library):
    code = "def model(x):\n    return x * len(x[0].tolist())"
    assert judge(code, library=library, gradient=False).verdict == "pass"
    forbidden = judge(code, library=library, gradient=False, forbid_host_reads=True)
    assert tags(forbidden) == ("fail", "scalar_indexing", "candidate", "forward")


def test_the_pooling_gradient_is_wrong_under_a_right_output(engine):
    result = engine.run(bundled("avg-pool-channels-last", expect=[]))
    assert tags(result) == ("fail", "wrong_result", "candidate", "gradient")
    assert agreement(result) == {"output": True, "grad.x": False}


def test_the_scatter_race_is_caught_and_its_answers_vary():
    result = harness.run_case(bundled("scatter-race", expect=[]), candidate="gpu")
    assert (result.verdict in ("fail", "flaky"), "varies" in codes(result)) == (True, True), result


def test_atomic_jitter_passes_with_its_note(engine):
    result = engine.run(bundled("scatter-add-jitter"))
    assert (result.verdict, "nondeterministic" in result.notes) == ("pass", True), result


@pytest.mark.parametrize("kind", KINDS)
def test_an_unusual_model_passes_when_healthy_and_hides_no_wrong_gradient(judge, kind):
    build, body, name = KINDS[kind]
    healthy, faulty = (judge(torch_model(body, build, fault), library="torch") for fault in (0, 0.5))
    assert healthy.verdict == "pass", healthy
    assert (faulty.verdict, faulty.failure.names) == ("fail", [name])


@pytest.mark.parametrize(
    ("body", "mode"),
    [
        ("module.bias.data += 1; return {'loss': module(x).sum().item()}", None),
        ("return module(x).sum().item()", None),
        ("loss = x.cpu().sum(); loss.backward(); return loss", "environment"),
    ],
)
def test_a_number_has_no_device_but_a_tensor_on_the_host_has(judge, body, mode):
    result = judge(torch_model(body), library="torch")
    assert (result.verdict, result.failure and result.failure.mode) == ("fail" if mode else "pass", mode)


def test_running_out_of_gpu_memory_costs_one_case_and_frees_it(judge, tmp_path):
    code = f"""
        import os, torch
        def model(x):
            if x.is_cuda:
                print(os.getpid(), file=open({str(tmp_path / "pids")!r}, "a"), flush=True)
                return torch.empty(1 << 42, device=x.device)
            return x
    """
    result = judge(code, library="torch")
    assert (*tags(result)[:2], result.failure.component) == ("fail", "out_of_memory", "allocator")
    assert {state_and_parent(int(pid))[0] for pid in (tmp_path / "pids").read_text().split()} == {"Z"}
    assert judge(DENSE, library="torch").verdict == "pass"


def test_doctor_sees_every_library_reach_the_gpu(gpucompat):
    ended = gpucompat(
        "doctor",
        "--require",
        "jax,cupy,torch",
        env={"CUDA_VISIBLE_DEVICES": os.getenv("CUDA_VISIBLE_DEVICES", "0")},
    )
    assert (ended.returncode, ended.stdout.count("reaches the GPU")) == (0, 3), ended.stdout


def test_parity_in_one_call():
    result = harness.assert_parity(lambda x, xp: xp.tanh(x), np.ones(3, "f4"), library="cupy", candidate="gpu")
    assert {attempt.device for attempt in result.attempts if attempt.role == "candidate"} == {"gpu"}
