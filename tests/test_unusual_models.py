"""Models that train themselves, share or freeze weights, or return more than plain arrays."""

import pytest

from tests.planted import KINDS, agreement, codes, tags, torch_model

TIED = "(pair := nn.Sequential(nn.Linear(5, 5), nn.Linear(5, 5)), setattr(pair[1], 'weight', pair[0].weight))[0]"


@pytest.mark.parametrize("kind", KINDS)
def test_it_passes_when_healthy_and_hides_no_wrong_gradient(judge, kind):
    build, body, name = KINDS[kind]
    healthy, faulty = (judge(torch_model(body, build, fault), library="torch", repeat=1) for fault in (0, 0.5))
    assert healthy.verdict == "pass", healthy
    assert (faulty.verdict, faulty.failure.names) == ("fail", [name])


def test_finite_differences_do_not_judge_a_models_own_backward(judge):
    result = judge(torch_model(KINDS["detached loss"][1]), library="torch", gradient={"check": True})
    assert (result.verdict, codes(result)) == ("pass", {"own_backward", "gradient_unchecked"})


def test_a_tied_weight_answers_to_each_of_its_names(judge):
    result = judge(torch_model("return module(x)", TIED), library="torch", gradient={"wrt": ["module.1"]})
    assert agreement(result) == {"output": True, "grad.module.1.bias": True, "grad.module.0.weight": True}


@pytest.mark.parametrize(
    ("build", "words"),
    [("nn.ParameterDict({'a': nn.Parameter(torch.eye(2).to_sparse())})", "module.a"), ("object()", "no weight")],
)
def test_weights_that_cannot_be_compared_are_named(judge, build, words):
    result = judge(torch_model("return x", build), library="torch")
    assert [words in note for note in result.notes if note.startswith("left_out")] == [True]


def test_a_quantised_result_is_compared_by_its_values(judge):
    body = "return torch.quantize_per_tensor(x + (target.role == 'candidate'), 0.1, 0, torch.qint8)"
    assert tags(judge(torch_model(body), library="torch", gradient=False))[:2] == ("fail", "wrong_result")


def test_a_vast_sparse_result_is_not_made_dense(judge):
    body = "return torch.sparse_coo_tensor([[0], [0]], x[0, :1], (1 << 20, 1 << 20))"
    result = judge(torch_model(body), library="torch", gradient=False)
    assert (result.verdict, "too large to compare" in result.notes[0]) == ("invalid", True)


@pytest.mark.parametrize(
    ("body", "names"),
    [
        ("eqx.nn.MLP(2, 2, 2, 0, key=jax.random.key(0))", {"output.layers.0.weight", "output.layers.0.bias"}),
        ("jax.grad(lambda p: p[0].sum(), allow_int=True)((x, jax.numpy.arange(2)))", {"output.0"}),
    ],
    ids=["functions", "float0"],
)
def test_what_has_no_values_is_left_out_of_a_jax_result(judge, body, names):
    result = judge(f"import jax, equinox as eqx\ndef model(x):\n    return {body}", library="jax", gradient=False)
    assert (result.verdict, set(agreement(result))) == ("pass", names)


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (0, "fail"), (-1, "fail")])
def test_a_tiny_step_in_returned_weights_is_judged_by_its_own_size(judge, factor, verdict):
    code = f"def model(x, target):\n    return x * (1 - 4e-6 * ({factor} if target.role == 'candidate' else 1))"
    result = judge(code, library="jax", gradient=False, repeat=1)
    assert (result.verdict, "update" in codes(result)) == (verdict, verdict == "fail"), result


WIDENED = """
import torch
def model(x, target):
    terms = list((x * x / 8).T)
    y = torch.tanh(sum(terms[::-1] if target.role == "candidate" else terms) - 4)
    return (y * (1 + {fault} * (target.role == "candidate"))).{ending}
"""


@pytest.mark.parametrize(
    ("dtype", "ending", "fault", "rules"),
    [
        ("float32", "double()", 1e-3, {"rounding"}),
        ("float32", "sum().item()", 1e-3, {"rounding", "referee"}),
        ("float64", "sum().item()", 1e-7, {"rounding", "dtype"}),
        ("bfloat16", "float()", 0.2, {"sensitivity"}),
        ("float16", "float()", 0.02, {"sensitivity"}),
    ],
)
def test_a_result_wider_than_its_inputs_raises_no_alarm_and_hides_no_fault(judge, dtype, ending, fault, rules):
    keys = {"library": "torch", "gradient": False, "inputs": {"x": {"shape": [40, 32], "dtype": dtype}}, "repeat": 1}
    healthy, faulty = (judge(WIDENED.format(fault=size, ending=ending), **keys) for size in (0, fault))
    assert (healthy.verdict, faulty.verdict) == ("pass", "fail")
    assert healthy.diffs[0].rule in rules


def test_a_count_of_steps_beside_nan_shows_nothing(judge):
    code = torch_model("return module(x * torch.nan)", "nn.BatchNorm1d(5)")
    assert judge(code, library="torch").verdict == "unverified"
