"""Drift and cost on the page."""

import pytest

from harness.judge.result import CaseHistory, Cost, Diff, Drift, Night
from tests import sample_reports as sample


def test_cases_that_moved_are_counted_marked_and_filtered(show):
    run = sample.report(
        sample.result("steady", drift=Drift(), cost=Cost(seconds=2e-5, time_ratio=1.04)),
        sample.result("quicker", cost=Cost(changed=True, metrics=["time"], seconds=1.5, time_ratio=0.5)),
        sample.result("bigger", cost=Cost(changed=True, metrics=["memory"], peak_bytes=9, memory_ratio=2)),
        sample.moved(),
        sample.result("reshaped", drift=Drift(changed=True, names=["output"])),
    )
    page = show(run)
    assert page.text("#moved") == "2 cases drifted, 3 cases changed in cost"
    assert page.each("#results h2", "found.firstChild.data") == ["Drifted", "Changed cost", "Passed"]
    assert page.each(".id") == ["reshaped", "encoder", "bigger", "quicker", "steady"]
    assert page.each(".badge:not(.pass)") == ["drift", "drift: 0.1%", "time +30%", "memory +100%", "time -50%"]
    assert "20 µs" in page.text("[data-place='case=steady']")
    page.click("[data-place='case=steady'] > summary")
    assert "20 µs (+4%, which does not count as a change)" in page.text(".detail")
    page.click("[data-place='case=steady'] > summary")
    page.click("[data-verdict=cost]")
    assert show(run, page.fragment).each(".id") == ["encoder", "bigger", "quicker"]
    assert show(run, "#verdict=drift&q=logits+2.9.0+numpy").each(".id") == ["encoder"]


def test_a_cases_drift_time_and_memory_are_plotted_over_the_nights(show):
    page = show(sample.report(sample.moved()), "#case=encoder")
    for words in ("output.logits moved by 0.1%", "torch 2.8.0 → 2.9.0", "13 ms (+30%)", "3 MiB", "2.5 s more"):
        assert words in page.text(".detail")
    dots = "[...found.querySelectorAll('circle')].map((dot) => [dot.textContent, dot.cy.baseVal.value])"
    drift, time, memory = map(dict, page.each("figure", dots))
    assert (len(drift), len(time), len(set(memory.values()))) == (20, 19, 1)
    floor = drift["2026-03-11 02:00: no drift"]
    assert drift["2026-03-20 02:00: moved by 0.1%"] < drift["2026-03-12 02:00: moved by 0.002%"] < floor
    assert (floor - time["2026-03-20 02:00: 13 ms"]) / (floor - time["2026-03-18 02:00: 10 ms"]) == pytest.approx(1.3)
    assert page.each(".legend") == ["drifted on 2026-03-20, 2026-03-12", "changed on 2026-03-20"]
    assert [" ".join(event.split()) for event in page.each(".turns > li")] == [
        "2026-03-20 02:00 drift: 0.1% torch 2.8.0 → 2.9.0",
        "2026-03-20 02:00 time changed torch 2.8.0 → 2.9.0",
        "2026-03-12 02:00 drift: 0.002% numpy 2.2 → 2.3",
    ]


def drifting(*sizes):
    nights = [Night(started=f"2026-03-0{day}", drifted=size != 0, drift=size) for day, size in enumerate(sizes, 1)]
    return sample.report(sample.result("a", history=CaseHistory(nights=nights)))


@pytest.mark.parametrize("size", [0.00099, 0.001, 0.00101])
def test_a_drift_is_plotted_well_above_none(show, size):
    steady, moved = show(drifting(0, size), "#case=a").each("circle", "found.cy.baseVal.value")
    assert steady - moved >= 15


def test_a_drift_with_no_size_is_not_plotted_as_one_that_has(show):
    page = show(drifting(0, 0.005, None), "#case=a")
    assert len(set(page.each("circle", "getComputedStyle(found).fill"))) == 3
    assert page.each(".legend") == [
        "drifted on 2026-03-02",
        "moved in presence, shape, type, whole numbers or NaN on 2026-03-03",
    ]


def test_known_failures_that_drifted_come_by_their_greatest_move(show):
    def known(name, signature, size):
        return sample.result(name, "known", failure=sample.failure(signature), drift=Drift(changed=True, size=size))

    page = show(sample.report(known("slight", "s1", 0.001), known("middling", "s2", 0.01), known("far", "s1", 0.5)))
    assert page.each(".id, .badge.drift") == ["far", "drift: 50%", "middling", "drift: 1%"]


@pytest.mark.parametrize("figure", [None, 0])
def test_nights_with_no_figure_can_be_plotted(show, figure):
    nights = [Night(started="2026-03-01", drifted=True, drift=figure, seconds=figure, peak_bytes=figure)] * 2
    page = show(sample.report(sample.result("a", history=CaseHistory(nights=nights))), "#case=a")
    plots = page.each("svg", "found.outerHTML.replace(/or NaN/g, '')")
    assert len(plots) == (1 if figure is None else 3)
    assert not any(word in plot for plot in plots for word in ("NaN", "Infinity", "undefined"))


def test_drift_from_saved_results_shows_its_elements_and_a_doubtful_cost_says_so(show):
    diff = Diff(name="output", ok=False, size=4, differing=1, index=[2], reference=1.0, candidate=1.5, profile=[0.5])
    diff.rtol, diff.atol = 0.3, 0.3
    drift = Drift(changed=True, size=0.2, names=["output"], in_full=True, diffs=[diff])
    cost = Cost(seconds=2.0, time_ratio=1.5, unconfirmed=["time"])
    page = show(sample.report(sample.result("a", drift=drift, cost=cost)), "#case=a")
    assert page.each(".mismatch dt, .mismatch dd") == ["worst at", "[2]", "saved", "1", "now", "1.5"]
    assert "2 s (+50%, but not confirmed)" in page.text(".detail")
    assert page.each("[data-verdict]") == ["1 pass", "1 drift"]
