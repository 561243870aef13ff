"""A signature tells one bug from another, and what the first release stored goes on matching."""

import hashlib

import pytest

import harness
from harness.case.schema import Expect
from harness.debug.bisect.search import Reading
from harness.debug.explain.cause import refined_component
from harness.debug.explain.experiments import is_unchanged
from harness.judge.failures import Tagger
from harness.judge.fingerprint import fingerprint
from harness.judge.outcome import Outcome
from harness.judge.result import Experiment, Explanation
from harness.judge.signature import PRINTED, refined, signed
from harness.judge.statistics import flakiness
from harness.judge.verdict import decide, describes
from harness.report.baseline import apply_baseline
from harness.report.history import History
from tests import sample_reports as sample

CONV = {"operation": "aten.convolution", "component": "cudnn"}
MM = {"operation": "aten.mm", "component": "cublas"}


def wrong(names=("output",), symptom="values", case="a", **found):
    failure = Tagger("torch", "case.yaml", case).wrong("differs", "candidate", "gpu", "forward", list(names), symptom)
    return refined(failure, **found)


def error(message, trace=""):
    return signed(sample.failure(message=message, trace=trace))


def released(failure):
    return failure.model_copy(update={"signature": failure.unrefined.signature, "unrefined": None, "symptom": None})


def night(*failures, day=20):
    counts = flakiness([[failure] for failure in failures])
    return sample.report(sample.result("a", "fail", failure=failures[0], flakiness=counts), day=day)


def load(folder, text):
    folder.mkdir(exist_ok=True)
    (folder / "case.yaml").write_text(text)
    return harness.load_cases(folder / "case.yaml")


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (wrong(**CONV), wrong(["grad.x", "grad.w"], case="b", **CONV), True),
        (wrong(symptom="varies"), wrong(["output", "grad.x"], "varies"), True),
        (wrong(**MM), wrong(symptom="varies", **MM), True),
        (wrong(**CONV), wrong(**MM), False),
        (wrong(operation="torch.compile"), wrong(case="b", operation="torch.compile"), False),
        (wrong(**CONV), wrong(symptom="nonfinite", **CONV), False),
        (wrong(), wrong(case="b"), False),
        (wrong(), wrong(["grad.x"]), False),
    ],
)
def test_wrong_results(one, other, same):
    assert (one.signature == other.signature) is same


@pytest.mark.parametrize(
    "text",
    [
        "RuntimeError: CUDA error {}",
        "RuntimeError: Triton Error [CUDA]: error code: {} at launch",
        "RuntimeError: launch failed with cudaError_t {}",
        "RuntimeError: cusolver returned status={}.",
        "OSError: [Errno {}] failed",
        "RuntimeError: cuda runtime error ({}) : failed",
    ],
)
def test_status_codes_count(text):
    assert error(text.format(700)).signature != error(text.format(2)).signature


@pytest.mark.parametrize(
    "text",
    [
        "RuntimeError: error 2 while allocating {} bytes",
        "RuntimeError: error 700 at kernel.cu:{}",
        "RuntimeError: error 700 at 0x7f00aa000{}",
        "CompileException: kernel.cu({0}): error: {0} arguments are too many",
        "AssertionError: max error {}",
        "AssertionError: error 0.{}",
        "KeyError: {}",
    ],
)
def test_other_numbers_do_not(text):
    assert error(text.format(700)).signature == error(text.format(2)).signature


@pytest.mark.parametrize("start", ["", PRINTED.lstrip()])
def test_a_bare_assert_goes_by_its_statement(start):
    def at(line, statement):
        trace = f'{start}Traceback:\n  File "c.yaml", line {line}, in model\n    {statement}\n    ^^^\nAssertionError'
        return error("AssertionError", trace).signature

    assert at(3, "assert x.ndim == 2") == at(9, "assert x.ndim==2  # a matrix") != at(3, "assert x.is_cuda")


def test_an_error_keeps_its_signature_when_refined():
    failure = error("RuntimeError: no")
    assert refined(failure, **MM).signature == failure.signature == failure.unrefined.signature


def test_the_unrefined_signature_is_the_first_releases():
    text = b"wrong_result\0torch\0unknown\0candidate\0gpu\0forward\0grad.x output"
    failure = refined(wrong(["output", "grad.x"], **CONV), role="reference", device="cpu")
    assert failure.unrefined.signature == f"wrong_result-{hashlib.sha256(text).hexdigest()[:12]}"


def test_a_fingerprint_outlasts_comments_sizes_and_folders(tmp_path):
    text = "library: jax\nmatrix: {{n: [{}]}}\ninputs: {{x: {{shape: [$n]}}}}\ncode: |\n  {}\n  def model(x): return {}"
    one, moved, other = (
        fingerprint(load(tmp_path / str(index), text.format(*parts))[0])
        for index, parts in enumerate([(64, "", "x + 1"), (2, "# adds\n", "x+1"), (64, "", "x + 2")])
    )
    assert one == moved != other


@pytest.mark.parametrize(
    ("then", "now", "change"),
    [
        (released(wrong()), [wrong(**CONV)], "still_failing"),
        (released(wrong()), [wrong(["grad.x"], **CONV), wrong(**CONV)], "still_failing"),
        (released(wrong()), [wrong(["grad.x"], **CONV)], "new"),
        (released(error("error 700")), [error("error 700")], "still_failing"),
        (error("error 700"), [error("error 2")], "new"),
        (wrong(), [wrong(symptom="nonfinite")], "new"),
        (wrong(**CONV), [wrong(symptom="nonfinite", **CONV)], "new"),
        (wrong(**CONV), [wrong(**CONV), wrong(**MM)], "new"),
        (wrong(), [wrong(case="edited")], "still_failing"),
    ],
)
def test_what_is_new(then, now, change):
    tonight = night(*now)
    apply_baseline(tonight, night(then, day=19))
    assert tonight.results[0].change == change


def test_a_new_failure_is_reported_before_a_released_one():
    old, new = wrong(**CONV), wrong(["grad.x"], **MM)
    assert decide([[old], [old], [new]], [old, old, new], [], True, [released(old).signature]) == ("fail", new)


@pytest.mark.parametrize(("symptom", "day"), [("values", "18"), ("nonfinite", "20")])
def test_first_seen_carries_over_to_the_same_failure_only(tmp_path, symptom, day):
    history, tonight = History(tmp_path), night(wrong(symptom=symptom, **CONV))
    history.add(night(released(wrong()), day=18))
    history.add(night(wrong(**CONV), day=19))
    history.annotate(tonight)
    assert tonight.results[0].history.first_seen[8:10] == day


@pytest.mark.parametrize(
    ("expect", "failure", "covered"),
    [
        ({"component": "unknown"}, wrong(**CONV), True),
        ({"component": "cudnn", "operation": "aten.conv*", "symptom": "values"}, wrong(**CONV), True),
        ({"component": "cublas"}, wrong(**CONV), False),
        ({"operation": "*"}, wrong(), False),
        ({"operation": "aten.mm"}, wrong(**CONV), False),
        ({"symptom": "values"}, wrong(symptom="nonfinite"), False),
        ({"role": "candidate"}, wrong(role="reference"), True),
        ({"component": "cudnn"}, refined(error("no"), component="inductor"), True),
        ({"component": "unknown"}, error("no"), False),
    ],
)
def test_expect(expect, failure, covered):
    assert describes(Expect(**expect), failure, "gpu") is covered


def test_a_bisection_knows_its_failure_in_old_journals_and_other_versions():
    def reading(failure):
        about = {"coarse": failure.unrefined.signature, "operation": failure.operation, "symptom": failure.symptom}
        return Reading(failure.signature, **about)

    wanted = reading(wrong(**CONV))
    alike = [Reading(wanted.coarse), reading(wrong()), reading(wrong(**CONV | {"component": "array"}))]
    unlike = [Reading(), reading(wrong(**MM)), reading(wrong(symptom="nonfinite", **CONV))]
    assert all(other.fails_like(wanted) and wanted.fails_like(other) for other in alike)
    assert not any(other.fails_like(wanted) for other in unlike)
    assert not reading(error("error 700")).fails_like(reading(error("error 2")))


def test_an_experiment_changes_a_failure_only_if_it_is_another_bug():
    before = wrong(**CONV)
    assert is_unchanged(before, wrong(symptom="varies"))
    assert is_unchanged(before, wrong(["grad.x"], **CONV | {"component": "array"}))
    assert not is_unchanged(before, wrong(**MM))
    assert not is_unchanged(before, wrong(symptom="nonfinite"))


def test_a_cure_does_not_overrule_the_kernels(tmp_path):
    (case,) = load(tmp_path, "library: torch\ncode: 'def model(): return 1'")
    cured = Explanation(experiments=[Experiment(switch="cudnn", effect="cures")])
    assert refined_component(case, wrong(component="array", kernels=["at::native::pool"]), cured) == "array"
    assert refined_component(case, wrong(), cured) == "cudnn"


def test_two_kernels_asserts_are_two_bugs():
    def signature(condition, thread):
        printed = f"Loss.cu:250: block: [0,0,0], thread: [{thread},0,0] Assertion `{condition}` failed."
        outcome = Outcome("raised", kind="error", message="CUDA error: device-side assert triggered", output=printed)
        return Tagger("torch", "case.yaml").error(outcome, "candidate", "gpu").signature

    assert signature("t < n_classes", 1) == signature("t < n_classes", 7) != signature("index < size", 1)
