import json

import pytest

from harness.judge.result import Diff
from harness.report.escape import printable
from harness.report.html import render_html
from harness.report.record import read_report
from harness.report.render import write_reports
from tests import sample_reports as sample
from tests.browser import CHROMIUM, open_tab


class Page:
    """What a reader can see and do."""

    def __init__(self, tab):
        self.tab = tab

    def each(self, selector, expression="found.innerText"):
        return self.tab.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map((found) => {expression})")

    def click(self, selector):
        assert self.each(selector, "found.click()"), f"nothing matches {selector}"
        # A <details> announces that it has opened in a task of its own.
        self.tab.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    def enter(self, selector, value):
        event = "input" if selector == "#search" else "change"
        self.each(selector, f"(found.value = {json.dumps(value)}, found.dispatchEvent(new Event('{event}')))")

    def text(self, selector="body"):
        return "\n".join(self.each(selector))


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    if CHROMIUM is None:
        pytest.skip("chromium is not on PATH")
    with open_tab(tmp_path_factory.mktemp("chromium")) as tab:
        yield tab


@pytest.fixture
def show(tab, tmp_path):
    file = tmp_path / "report.html"

    def show(report):
        file.write_text(render_html(report), encoding="utf-8")
        tab.open(file)
        return Page(tab)

    yield show
    assert tab.seen("Runtime.exceptionThrown") == []
    assert tab.seen("Log.entryAdded") == []
    assert {sent["request"]["url"] for sent in tab.seen("Network.requestWillBeSent")} == {file.as_uri()}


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


def test_a_cell_of_the_grid_selects_its_cases(show):
    page = show(sample.typical_night())
    page.click("#grid [title^='kernel_compile, nvrtc']")
    assert page.text("#shown") == "12 of 61 cases"


def test_the_grid_does_not_count_known_failures_as_unexpected(show):
    page = show(sample.report(sample.result("a", "fail"), sample.result("b", "known")))
    assert page.each("#grid button") == ["1", "1"]
    page.click("#grid-everything")
    assert page.each("#grid button") == ["1 of 2", "1 of 2"]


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


@pytest.mark.parametrize("profile", [[0.0], [None], [1.0], [5e-324, 1e308]])
def test_any_profile_can_be_plotted_and_no_value_is_rounded_away(show, profile):
    diff = Diff(name="output", ok=False, size=2, reference=2**62 + 1, candidate=False, profile=profile)
    page = show(sample.report(sample.result("a", "fail", diffs=[diff])))
    page.click(".group > summary")
    assert page.each(".mismatch dd") == [str(2**62 + 1), "false"]
    assert "NaN" not in page.each("svg", "found.outerHTML")[0]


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
    assert "aten.convolution_backward" in page.text("summary")
    page.click(".group > summary")
    for part in ("layer2.0.conv1", "channels_last", "sm80_xmma", "result 1", "212 calls", "my.kernel"):
        assert part in page.text(".detail")
    assert "./cases/convolution-backward.yaml" in page.each(".detail a", "found.getAttribute('href')")


def test_weak_passes_are_marked_and_filtered(show):
    page = show(sample.report(sample.weak_pass(), sample.result("tight", resolution=1e-6)))
    page.click("[data-verdict=weak]")
    assert (page.each(".id"), page.each(".badge.weak")) == (["deep"], ["weak: 78%"])


@pytest.mark.parametrize("error", [None, 0.0])
def test_nan_is_not_a_relative_error_of_zero(show, error):
    diff = Diff(name="output", ok=False, error=error, index=[0], reference=1.0, candidate="nan")
    page = show(sample.report(sample.result("a", "fail", diffs=[diff])))
    page.click(".group > summary")
    assert "not finite" in page.each("td") and "0" not in page.each(".detail td")
