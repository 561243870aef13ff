import pytest

from harness.judge.result import CaseHistory, Diff, Turn
from harness.report.baseline import apply_baseline
from harness.report.escape import printable
from harness.report.html import render_html
from harness.report.record import Sweep, read_report
from harness.report.render import write_reports
from tests import sample_reports as sample


def test_all_four_reports_are_written(tmp_path):
    report = sample.typical_night()
    write_reports(report, tmp_path / "out")
    names = sorted(file.name for file in (tmp_path / "out").iterdir())
    assert names == ["junit.xml", "report.html", "report.json", "summary.md"]
    assert render_html(read_report(tmp_path / "out")) == render_html(report)


def test_the_first_screen_says_what_broke_since_when_and_what_changed(show):
    page = show(sample.typical_night())
    assert page.text("h1") == "14 new failures, 1 still failing"
    assert page.each("#results h2", "found.firstChild.data")[:2] == ["New failures", "Still failing"]
    assert "first seen 2026-03-02" in page.text("#results")
    for change in ("2.8.0 → 2.9.0", "old-case", "sparse-solve"):
        assert change in page.text("#changes")
    assert "9.10.2" in page.text("#environment")


def test_one_bug_is_one_group(show):
    page = show(sample.report(*(sample.result(f"case-{n}", "fail") for n in range(80))))
    (group,) = page.each(".group")
    assert "and 79 more" in group
    page.click(".group > summary")
    page.click(".group .more")
    assert len(page.each(".case")) == 80


def test_search_and_filters_narrow_the_list(show):
    page = show(sample.typical_night())
    page.enter("#search", "CUDA_FP16 n=11")
    assert page.each("#results .id") == ["raw-kernel[n=11]"]
    page.click("#clear")
    page.click("[data-verdict=known]")
    page.enter("select[name=library]", "torch")
    assert page.each("#results .id") == ["rnn-double-backward"]
    page.enter("select[name=tag]", "conv")
    assert page.text("#results") == "No case matches."


@pytest.mark.parametrize("with_known", [False, True])
def test_each_cell_of_the_grid_opens_as_many_cases_as_it_says(show, with_known):
    run = sample.typical_night()
    run.results += [sample.result("k", "known"), sample.result("p", "unverified", predicted=sample.failure())]
    page = show(run)
    page.click("#grid-panel > summary")
    if with_known:
        page.click("#grid-everything")
    page.enter("#search", "conv")
    cells = page.each("#grid button", "(found.click(), [found.innerText, shown.value].map((text) => parseInt(text)))")
    assert [3, 3] in cells if with_known else [12, 12] in cells
    assert all(said == opened for said, opened in cells)


def test_the_grid_does_not_count_known_failures_as_unexpected(show):
    page = show(sample.report(sample.result("a", "fail"), sample.result("b", "known")))
    page.click("#grid-panel > summary")
    assert page.each("#grid button") == ["1", "1"]
    page.click("#grid-everything")
    assert page.each("#grid button") == ["2 (1 unexpected)"] * 2


def test_a_mismatch_shows_its_evidence(show):
    page = show(sample.typical_night())
    page.enter("#search", "avg-pool")
    page.click(".group > summary")
    assert dict(zip(page.each(".mismatch dt"), page.each(".mismatch dd"), strict=True)) == {
        "worst at": "[1, 3, 0, 7]",
        "cpu": "0.25",
        "gpu": "-1.75",
        "float64": "0.2500001",
        "nearer to it": "cpu",
        "would pass": "tolerance: {rtol: 0.001, atol: 2.1}",
    }
    assert len(page.each("svg .finite")) == 63
    assert len(page.each("svg .not-finite")) == 1
    assert len(page.each(".detail .strip i")) == 20
    assert page.each(".detail a", "found.getAttribute('href')") == [
        "https://example.org/issues/1",
        "./scripts/avg-pool.py",
        "./arrays/avg-pool.npz",
    ]
    for words in ("gpucompat run cases/avg-pool.yaml", "x.contiguous()", "TF32 off", "Failed 3 of 3 runs"):
        assert words in page.text(".detail")


@pytest.mark.parametrize("profile", [[0.0, 1.0], [None], [1.0], [5e-324, 1e308]])
def test_any_profile_can_be_plotted_and_no_value_is_rounded_away(show, profile):
    diff = Diff(name="output", ok=False, size=2, reference=2**62 + 1, candidate=False, profile=profile)
    page = show(sample.report(sample.result("a", "fail", diffs=[diff])))
    page.click(".group > summary")
    assert page.each(".mismatch dd") == [str(2**62 + 1), "false"]
    assert "NaN" not in page.each("svg", "found.outerHTML")[0]


@pytest.mark.parametrize(("profile", "bars"), [([0.0, 1.01], 1), ([0.0101, 0.5], 2), ([0.0, 0.0], 0)])
def test_a_plot_never_looks_as_if_nothing_differed(show, profile, bars):
    diff = Diff(name="output", ok=False, size=2, differing=1, profile=profile)
    page = show(sample.report(sample.result("a", "fail", diffs=[diff])), "#case=a")
    assert page.each("rect", "found.height.baseVal.value >= 15") == [True] * bars
    assert len(page.each("figure")) == min(bars, 1)


def test_a_run_without_a_gpu_says_so_and_shows_predictions(show):
    predicted = sample.result("a", "unverified", predicted=sample.failure(mode="scalar_indexing"))
    page = show(sample.report(predicted, environment=sample.environment(candidate=None, gpus=[])))
    assert page.text("h1") == "1 GPU failure predicted"
    assert "No GPU ran" in page.text("header")
    assert "Predicted to fail on a GPU" in page.text("#results")


def test_text_stays_text(show):
    page = show(sample.awkward_report())
    page.click("#results summary")
    assert page.each("img") == []
    assert page.each(".detail pre", "found.textContent") == [printable(sample.AWKWARD)] * 4
    assert all(link.startswith("./") for link in page.each(".detail a", "found.getAttribute('href')"))


@pytest.mark.parametrize("source", ["javascript:void(0)", "file:///report", "//example.org", "a colleague"])
def test_only_a_web_source_is_a_link(show, source):
    page = show(sample.report(sample.result("a", source=source)))
    page.click(".case > summary")
    assert source in page.text(".detail")
    assert page.each(".detail a") == []


def test_an_empty_report_opens(show):
    assert show(sample.report()).text("h1") == "No cases ran"


def test_a_large_report_draws_only_a_page_of_each_section(show):
    page = show(sample.large_report(1000))
    assert len(page.each("#results details")) == 100
    page.enter("#search", "case-999")
    assert page.each("#results .id") == ["case-999"]


def test_the_call_at_fault_is_shown_and_found(show):
    page = show(sample.report(sample.named_fault(), sample.mismatch("other")))
    page.enter("#search", "xmma_wgrad")
    assert page.text("#shown") == "1 of 2 cases"
    assert "aten.convolution_backward" in page.text("#results summary")
    page.click(".group > summary")
    for part in ("layer2.0.conv1", "channels_last", "sm80_xmma", "result 1", "212 calls", "my.kernel"):
        assert part in page.text(".detail")
    assert "./cases/convolution-backward.yaml" in page.each(".detail a", "found.getAttribute('href')")


def test_the_tolerance_offered_is_one_with_which_the_case_would_pass(show):
    fault = sample.named_fault()
    fault.failure.call_diffs[0].rtol = 0.02
    fault.diffs.append(fault.diffs[1].model_copy(update={"name": "grad.w", "rtol": 0.3, "atol": 0.1}))
    page = show(sample.report(fault), "#case=resnet18")
    assert page.each(".mismatch", "found.innerText.includes('would pass')") == [False, True, True]
    assert page.each(".mismatch p")[0].startswith("result 1: 2% off")
    assert page.text(".for-all") == "All 2 would pass with tolerance: {rtol: 0.3, atol: 2.1}"
    fault.diffs.append(Diff(name="grad.b", ok=False, problem="missing on the candidate"))
    assert show(sample.report(fault), "#case=resnet18").each(".for-all") == []


def test_the_call_alone_runs_on_the_device_that_showed_it(show):
    page = show(sample.report(sample.named_fault(device="cpu")), "#case=resnet18")
    assert "convolution-backward.yaml --candidate cpu" in page.each(".command code")[1]


def test_weak_passes_are_counted_filtered_and_have_their_figures(show):
    script = sample.result("script", weak=True, notes=["no_reference: none", "no_results: only its exit status"])
    lesser = sample.result("lesser", resolution=0.06, weak=True)
    page = show(sample.report(lesser, sample.weak_pass(), script, sample.result("tight", resolution=2e-5)))
    assert page.each(".verdicts button") == ["4 pass", "3 weak"]
    assert "within 0.002%" in page.text("[data-place='case=tight']")
    page.click("[data-verdict=weak]")
    assert page.each(".id") == ["script", "deep", "lesser"]
    assert page.each(".badge.weak") == ["weak", "weak: 78%", "weak: 6%"]
    assert page.each(".gist")[0] == "no_results: only its exit status"
    assert page.each("#results .badge.pass") == []


@pytest.mark.parametrize("error", [None, 0.0])
def test_nan_is_not_a_relative_error_of_zero(show, error):
    diff = Diff(name="output", ok=False, error=error, index=[0], reference=1.0, candidate="nan")
    page = show(sample.report(sample.result("a", "fail", diffs=[diff])))
    page.click(".group > summary")
    assert "not finite" in page.each("td") and "0" not in page.each(".detail td")


def test_unrelated_failures_are_counted_and_each_has_a_telling_row(show):
    faults = [sample.named_fault(f"m{n}", signature=f"s{n}", operation=f"aten.op{n}") for n in range(17)]
    for number, fault in enumerate(faults):
        fault.title = f"Model {number}"
    page = show(sample.report(*faults, sample.named_fault("twin", signature="s0", operation="aten.op0")))
    assert (page.text("h1"), page.text("#bugs")) == ("18 failures", "17 distinct bugs")
    rows = page.each(".group")
    assert len(rows) == 17
    for number, row in enumerate(rows):
        for words in (f"Model {number}", f"aten.op{number}", "cudnn", "2% off, 900 of 1,152", "gpu 0.51, float64 0.5"):
            assert words in row
    assert sum(page.each(".group", "found.getBoundingClientRect().bottom <= innerHeight")) >= 10


def test_the_first_releases_wrong_results_are_not_one_bug_for_sharing_an_outputs_name(show):
    variants = [sample.mismatch(f"pool[n={n}]", path="cases/pool.yaml") for n in range(2)]
    page = show(sample.report(*variants, sample.mismatch("sort")))
    assert page.text("#bugs") == "2 distinct bugs"
    assert page.each(".group .id") == ["pool[n=0]", "sort"]


def real_model():
    fault = sample.mismatch("model", notes=[f"left_out: buffer {n}" for n in range(30)])
    agrees, worst = fault.diffs
    slight = [worst.model_copy(update={"name": f"grad.slight.{n}", "error": 0.001}) for n in range(40)]
    fault.diffs = [agrees.model_copy(update={"name": f"grad.layer{n}.{'block.' * 9}weight"}) for n in range(89)]
    fault.diffs[66:66] = [*slight, worst]
    return fault


def test_a_real_models_worst_mismatch_and_its_plot_come_first(show):
    page = show(sample.report(real_model()))
    page.click(".group > summary")
    assert page.each(".mismatch b")[0] == "grad.x"
    assert page.each("figure", "found.getBoundingClientRect().bottom < innerHeight")[0]
    assert page.each(".detail", "found.offsetHeight")[0] < 2000
    page.click(".all-results > summary")
    assert page.each(".all-results .badge") == ["differs"] * 41 + ["agrees"] * 89


@pytest.mark.parametrize(
    ("fields", "figure"),
    [
        ({"dtype": "int32", "profile": [0.0, 7.0]}, "15% of elements, by up to 7"),
        ({"dtype": "bool", "profile": [1.0]}, "15% of elements"),
        ({"dtype": "int64", "profile": [0.0]}, "15% of elements"),
        ({"dtype": "float32", "profile": [0.5], "reference": 0.0}, "15% of elements, by up to 0.5"),
    ],
)
def test_a_mismatch_with_no_relative_error_has_a_figure(show, fields, figure):
    diff = Diff(name="output", ok=False, size=20, differing=3, **fields)
    page = show(sample.report(sample.result("a", "fail", diffs=[diff])))
    page.click(".group > summary")
    assert page.each("[data-of='relative error']") == [figure]


def test_a_zero_keeps_its_sign(show):
    fault = sample.mismatch("a")
    fault.diffs = [Diff(name="output", ok=False, size=1, differing=1, reference=0.0, candidate=-0.0, exact=-0.0)]
    page = show(sample.report(fault))
    assert "gpu -0, cpu 0" in page.text(".group")
    page.click(".group > summary")
    assert page.each(".mismatch dd") == ["0", "-0", "-0"]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"notes": ["no_gradient: none", "unchecked: output", "tf32"]}, "unchecked: output"),
        ({"notes": ["unchecked: grad.x", "random: other numbers"]}, "random: other numbers"),
        ({"notes": ["left_out: a", "no_gpu: none here"]}, "no_gpu: none here"),
        ({"notes": ["nonfinite: NaN", "nothing_checked: no call"]}, "nothing_checked: no call"),
        (
            {"notes": ["own_data: look", "only_in_process: state"], "failure": sample.failure()},
            "only_in_process: state",
        ),
        ({"notes": ["no_gradient: none"], "title": "A title"}, "A title"),
    ],
)
def test_an_unverified_row_gives_its_reason(show, fields, reason):
    assert show(sample.report(sample.result("a", "unverified", **fields))).each(".gist") == [reason]


def test_search_finds_cases_with_no_result_and_every_tag_of_a_failure(show):
    on_cpu = sample.result(
        "on-cpu", "fail", failure=sample.failure("s2", device="cpu", role="reference", phase="build")
    )
    run = sample.report(sample.result("lstm", "fail"), on_cpu, missing=["lost-1"], deselected=["other-shard"])
    apply_baseline(run, sample.report(sample.result("gone"), day=19))
    page = show(run)
    assert page.each("#results .id") == ["lstm", "on-cpu", "lost-1"]
    found = {"forward": "lstm", "gpu": "lstm", "reference build": "on-cpu"}
    for words, case_id in (found | {name: name for name in ("lost-1", "other-shard", "gone")}).items():
        page.enter("#search", words)
        assert page.each("#results .id") == [case_id]
    page.click(".case > summary")
    assert "The baseline has it" in page.text(".detail")


def test_a_cases_history_says_what_changed_when_it_broke(show):
    many = {f"package-{n}": ["1", "2"] for n in range(20)}
    turns = [
        Turn(started="2026-03-01T02:00", was="fail", verdict="pass", versions=many, edited=True),
        Turn(started="2026-03-16T02:00", was="pass", verdict="fail", versions={"numpy": ["2.2", "2.3"]}),
    ]
    page = show(
        sample.report(sample.result("a", "fail", history=CaseHistory(first_seen="2026-03-16T02:00", turns=turns)))
    )
    assert "first seen 2026-03-16, with numpy 2.2 → 2.3" in page.text(".group")
    page.click(".group > summary")
    assert [" ".join(turn.split()) for turn in page.each(".turns > li")] == [
        "2026-03-16 02:00 broke numpy 2.2 → 2.3",
        "2026-03-01 02:00 recovered The case was edited. 20 versions changed",
    ]


@pytest.mark.parametrize(
    ("versions", "cause"), [({}, "an edit"), ({"numpy": ["2.2", "2.3"]}, "an edit and numpy 2.2 → 2.3")]
)
def test_a_row_does_not_blame_a_version_alone_where_the_case_was_edited(show, versions, cause):
    turn = Turn(started="2026-03-16T02:00", was="pass", verdict="fail", versions=versions, edited=True)
    page = show(sample.report(sample.result("a", "fail", history=CaseHistory(first_seen=turn.started, turns=[turn]))))
    assert page.text(".since") == f"first seen 2026-03-16, with {cause}"


@pytest.mark.parametrize("width", [1280, 760, 390])
def test_a_crowded_row_keeps_room_for_what_is_wrong(show, width):
    moved, name = sample.moved(), "attention-backward[dtype=bfloat16,heads=16,length=4096,causal=true]"
    versions = {"torch": ["2.10.0.dev20260315+cu128", "2.10.0.dev20260316+cu128"]}
    turn = Turn(started="2026-03-16T02:00", was="pass", verdict="fail", versions=versions)
    history = CaseHistory(first_seen=turn.started, flips=True, turns=[turn])
    marks = {"title": "Attention", "drift": moved.drift, "cost": moved.cost, "history": history}
    unverified = sample.result(f"{name}-2", "unverified", notes=["unchecked: output"], **marks)
    page = show(sample.report(sample.mismatch(name, **marks), unverified), width=width)
    assert page.each(".gist", "found.offsetWidth >= 200") == [True, True]
    page.click("#results summary")
    assert page.each(".id", "found.scrollWidth <= found.clientWidth") == [True, True]
    assert page.tab.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize(
    ("message", "gist"),
    [
        ("Error: UNIMPLEMENTED: \nCan't lower it.\n\nIt must have:", "Error: UNIMPLEMENTED: Can't lower it."),
        ("Error: at 2:4:\ndef f(n):\n    arange(n)\n    ^\nnot a power of 2", "Error: at 2:4: not a power of 2"),
        ("Error: at 2:4:\ndef f(n):\n    g(n)\n    ^", "Error: at 2:4:"),
        ("Error: ptxas said:\nno such type\n  half x;\n  ^\n1 error", "Error: ptxas said: no such type"),
        ("CUDA error: misaligned address\nFor debugging, consider", "CUDA error: misaligned address"),
        ("", ""),
    ],
)
def test_a_row_gives_the_error_and_not_only_the_line_that_announces_it(show, message, gist):
    page = show(sample.report(sample.result("a", "fail", failure=sample.failure(message=message))))
    assert page.text(".gist") == gist


@pytest.mark.parametrize(
    ("candidate", "reference", "values"),
    [
        (0.27134567, 0.26601234, "gpu 0.2713, cpu 0.266"),
        (-20.57700538635254, -20.584184285425064, "gpu -20.577, cpu -20.584"),
        (1.0000000000000002, 1.0, "gpu 1.0000000000000002, cpu 1"),
    ],
)
def test_a_row_gives_as_few_digits_as_tell_the_sides_apart(show, candidate, reference, values):
    case = sample.mismatch("a")
    case.diffs = [Diff(name="output", ok=False, size=2, differing=1, candidate=candidate, reference=reference)]
    assert show(sample.report(case)).text(".gist").endswith(values)


def test_on_a_phone_a_deep_parameters_name_wraps(show):
    name = "grad.module.bert.encoder.layer.1.attention.output.LayerNorm.weight"
    diff = Diff(name=name, ok=False, size=2, differing=1, profile=[0.0, 1.0])
    page = show(sample.report(sample.result("a", "fail", diffs=[diff])), "#case=a", width=390)
    assert name in page.text("figcaption")
    assert page.tab.evaluate("document.documentElement.scrollWidth") <= 390


def test_on_a_phone_the_grids_rows_keep_their_names_as_it_scrolls(show):
    components = ["cudnn", "cufft", "cusolver", "cuda_runtime", "triton", "nvrtc", "xla", "inductor"]
    known = [sample.result(name, "known", failure=sample.failure(component=name)) for name in components]
    page = show(sample.report(*known), width=390)
    assert page.each(".scroll", "(found.scrollLeft = found.scrollWidth, found.scrollLeft)")[0] > 200
    assert page.in_view("#grid th[scope=row]")


def test_a_sweeps_coverage_is_whole_and_leaves_the_first_screen_to_its_failures(show):
    operators = {f"op{n}": n // 40 for n in range(600)}
    sweep = Sweep(checks=4200, seed=3, operators=operators, variations={"size: odd": 1200}, unchecked=["aten.histc"])
    page = show(sample.report(sample.named_fault(), sweep=sweep))
    assert "4,200 checks of 560 of 600 operators" in page.text("#coverage")
    assert page.each(".group", "found.getBoundingClientRect().top")[0] < 300
    page.click("#coverage summary")
    assert page.each(".meters li") == ["size: odd\n1,200"]
    assert set(page.each("#coverage .ids li")) == {"aten.histc", *(f"op{n}" for n in range(40))}
    assert len(page.each("#coverage .long li")) == 600


def test_on_a_phone_nothing_is_off_the_screen_or_too_small_to_read(show):
    run = sample.typical_night()
    run.results += [real_model(), sample.named_fault(signature="s9", kernels=["kernel<" * 60]), sample.moved()]
    run.environment.packages |= {f"package-{n}": "1.0" for n in range(200)}
    page = show(run, width=390)
    assert page.each("#environment", "found.offsetHeight")[0] < 800
    for _ in range(3):
        page.click("details:not([open]) > summary")
    assert page.each("#environment", "found.offsetHeight")[0] < 1200
    assert "package-199" in page.text("#environment")
    assert page.tab.evaluate("document.documentElement.scrollWidth") <= 390
    edges = page.each(
        ".detail .badge, svg text", "['left', 'right'].map((side) => found.getBoundingClientRect()[side])"
    )
    assert all(0 <= left <= right <= 390 for left, right in edges)
    assert min(page.each("svg text", "found.getBoundingClientRect().height")) >= 11
    widths = page.each("select", "found.offsetWidth")
    page.each("select", "found.style.flex = 'none'")
    assert all(width >= needed for width, needed in zip(widths, page.each("select", "found.offsetWidth"), strict=True))
