"""The page's address, Back, and the keyboard."""

import pytest

from harness.report.baseline import apply_baseline
from tests import sample_reports as sample


def open_rows(page):
    return page.each("[data-place][open]", "found.querySelector('.id').innerText")


def controls(page):
    pressed = page.each("[aria-pressed=true]", "found.dataset.verdict")
    return [*filter(None, page.each(".filters input, .filters select", "found.value")), *pressed]


def test_a_copied_address_opens_the_same_filters_and_failure(show):
    page = show(sample.typical_night())
    page.click("[data-verdict=fail]")
    page.enter("select[name=library]", "cupy")
    page.enter("#search", "cuda_fp16 &")
    page.enter("#search", "cuda_fp16")
    page.click(".group > summary")
    page.click(".case:last-child > summary")
    page = show(sample.typical_night(), page.fragment)
    assert (controls(page), page.text("#shown")) == (["cuda_fp16", "cupy", "fail"], "12 of 61 cases")
    assert open_rows(page) == ["raw-kernel[n=0]", "raw-kernel[n=11]"]
    assert page.in_view(".case[open] > summary")


def test_a_bug_of_several_cases_has_an_address_until_it_is_closed(show):
    page = show(sample.typical_night())
    page.click("[data-place^='bug=s-nvrtc'] > summary")
    page = show(sample.typical_night(), page.fragment)
    assert len(page.each(".group[open] .case")) == 12
    page.click(".group .case:last-child > summary")
    page.click(".group[open] > summary")
    page.settle()
    assert (page.fragment, open_rows(page)) == ("", [])


def one_bug_in_three_sections():
    run = sample.report(*(sample.result(name, "fail") for name in ("old-1", "old-2", "new-1", "new-2")))
    run.results.append(sample.result("expected", "known"))
    apply_baseline(run, sample.report(*run.results[:2], day=19))
    return run


@pytest.mark.parametrize(("section", "first"), [(1, "new-1"), (2, "old-1"), (3, "expected")])
def test_a_bug_in_several_sections_opens_only_where_it_was_opened(show, section, first):
    page = show(one_bug_in_three_sections())
    page.click(f"#results > :nth-child({section}) .group > summary")
    page.enter("select[name=library]", "jax")
    assert open_rows(page) == [first]
    page = show(one_bug_in_three_sections(), page.fragment)
    assert (open_rows(page), page.each(":focus .id")) == ([first], [first])


@pytest.mark.parametrize(
    ("fragment", "rows"),
    [
        ("#case=new-2", ["new-1", "new-2"]),
        ("#bug=s1", ["new-1"]),
        ("#bug=s1&in=Drifted", ["new-1"]),
        ("#verdict=known&bug=s1", ["expected"]),
    ],
)
def test_an_address_opens_one_row_of_such_a_bug(show, fragment, rows):
    assert open_rows(show(one_bug_in_three_sections(), fragment)) == rows


@pytest.mark.parametrize("case_id", ["case-998", "case-995", "a&b=c #1 + 100% é"])
def test_an_address_reaches_a_case_beyond_the_first_page(show, case_id):
    run = sample.large_report(1000, signatures=2)
    run.results.append(sample.result("a&b=c #1 + 100% é"))
    page = show(run)
    page.enter("#search", case_id)
    page.click("#results summary")
    page.click("#clear")
    page = show(run, page.fragment)
    assert (controls(page), open_rows(page)[-1]) == ([], case_id)
    assert page.in_view(".case[open] > summary")
    assert len(page.each(".case")) < 120


def test_an_address_from_another_night(show):
    page = show(sample.typical_night(), "#verdict=fail&case=qr-batched")
    assert (controls(page), open_rows(page)) == ([], ["qr-batched"])
    page = show(sample.typical_night(), "#mode=timeout&constructor=1&case=<b>x")
    assert (controls(page), page.text("#lost")) == (["timeout"], "This run has no case <b>x.")
    assert open_rows(show(sample.typical_night(), "#case=old-case")) == ["old-case"]


def test_back_and_forward_keep_the_controls_and_the_list_together(show):
    page = show(sample.typical_night())
    page.enter("select[name=library]", "torch")
    for typed in ("p", "po", "pool"):
        page.enter("#search", typed)
    page.go(-1)
    assert (controls(page), page.text("#shown")) == (["torch"], "2 of 61 cases")
    page.go(-1)
    assert (controls(page), page.text("#shown")) == ([], "61 of 61 cases")
    page.go(2)
    page.click(".group > summary")
    page.tab.load("Page.navigate", url="about:blank")
    # A script that leaves its document may be gone before it can answer.
    visited = page.tab.call("Page.getNavigationHistory")
    page.tab.load("Page.navigateToHistoryEntry", entryId=visited["entries"][visited["currentIndex"] - 1]["id"])
    page.settle()
    assert (controls(page), page.text("#shown"), open_rows(page)) == (["pool", "torch"], "1 of 61 cases", ["avg-pool"])


def test_an_open_case_stays_open_through_every_filter(show):
    page = show(sample.typical_night(), "#case=raw-kernel[n=3]")
    page.enter("#search", "n=3] cupy")
    assert open_rows(page) == ["raw-kernel[n=3]"]
    page.click("[data-verdict=known]")
    assert (open_rows(page), "case=" in page.fragment) == ([], False)
    page.click("#clear")
    assert open_rows(page) == ["raw-kernel[n=0]", "raw-kernel[n=3]"]
    assert page.fragment == "#case=raw-kernel%5Bn%3D3%5D"


@pytest.mark.parametrize("width", [1280, 760])
def test_the_sticky_bar_covers_no_target(show, width):
    run = sample.large_report(200, failing_every=1000)
    run.environment.variables = {f"NAME_{n}": "1" for n in range(60)}
    page = show(run, "#q=case", width)
    page.click("a[href='#environment']")
    assert (page.in_view("#environment"), page.fragment) == (True, "#q=case")
    for _ in range(25):
        page.press("Tab", shift=True)
        assert page.in_view(":focus")
    before = page.tab.evaluate("scrollY")
    page.each("#search", "found.focus()")
    assert page.tab.evaluate("scrollY") == before


def test_after_show_more_the_keyboard_goes_on_with_the_new_rows(show):
    page = show(sample.report(*(sample.result(f"case-{n}") for n in range(120))))
    for first in (50, 100):
        page.each(".more", "found.focus()")
        page.press("Enter")
        assert page.each(":focus .id") == [f"case-{first}"]
        page.press("Tab")
        assert page.each(":focus .id") == [f"case-{first + 1}"]
