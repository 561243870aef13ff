import html
import re

import pytest
from markdown_it import MarkdownIt

from harness.report.baseline import apply_baseline
from harness.report.escape import markdown_code, markdown_text, printable
from harness.report.github import publish
from harness.report.summary import render_summary
from tests import sample_reports as sample

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def test_new_failures_come_first_and_then_what_changed():
    text = render_summary(sample.typical_night())
    assert text.startswith("## ❌ gpucompat: 14 new failures, 1 still failing\n")
    assert re.findall(r"^### (.*) \(", text, re.MULTILINE)[:5] == [
        "New failures",
        "Versions changed since 2026-03-19",
        "Vanished",
        "Newly skipped",
        "Still failing",
    ]
    assert "torch: `2.8.0` → `2.9.0`" in text
    assert "`sparse-solve`: requires: cupy is not installed" in text
    assert "worst at [1, 3, 0, 7]: cpu 0.25, gpu -1.75, float64 0.2500001" in text
    assert text.count("cuda_fp16.h") == 1


@pytest.mark.parametrize(
    ("candidate", "verdict", "title"),
    [
        ("gpu", "pass", "✅ gpucompat: No unexpected failures"),
        ("gpu", "skip", "⚠️ gpucompat: Nothing was verified"),
        ("gpu", "invalid", "❌ gpucompat: 1 invalid case"),
        ("cpu", "pass", "⚠️ gpucompat: No unexpected failures on the CPU"),
        (None, "unverified", "⚠️ gpucompat: Nothing was verified"),
    ],
)
def test_only_a_run_that_checked_a_gpu_is_green(candidate, verdict, title):
    report = sample.report(sample.result("a", verdict), environment=sample.environment(candidate=candidate))
    text = render_summary(report)
    assert text.startswith(f"## {title}\n")
    assert ("No GPU ran" in text) == (candidate != "gpu")


def test_an_incomplete_run_says_what_is_missing():
    report = sample.report(sample.result("a"), complete=False, missing=["b"], notes=["shard 2 is missing"])
    text = render_summary(report)
    assert text.startswith("## ❌ gpucompat: Incomplete run\n")
    assert "shard 2 is missing" in text
    assert "### No result (1)\n\n- `b`" in text


def test_it_fits_a_step_summary_whatever_the_cases_print():
    noise = "&" * 5000
    results = [
        sample.result(f"{n}<{noise}", "fail", failure=sample.failure(f"s{n % 70}", message=noise), notes=[noise] * 9)
        for n in range(420)
    ]
    report = sample.report(*results)
    apply_baseline(report, sample.report(*results[::2]))
    text = render_summary(report)
    assert len(text.encode()) < 2**20
    assert "cut short" in text


@pytest.mark.parametrize("escape", [markdown_text, markdown_code])
@pytest.mark.parametrize(
    "text",
    [sample.AWKWARD, "__init__", "- item", "1. item", "> quote", "a\\", "~~a~~", "---", "&lt;", "![a](b)"],
)
def test_escaped_text_reads_as_it_was_written(escape, text):
    rendered = re.sub("</?code>", "", MARKDOWN.render(escape(text)))
    inner = re.fullmatch("<p>([^<]*)</p>\n", rendered)[1]
    assert html.unescape(inner) == " ".join(printable(text).split())


def test_text_from_cases_adds_no_markup():
    rendered = MARKDOWN.render(render_summary(sample.awkward_report()).encode().decode())
    assert set(re.findall(r"<(\w+)", rendered)) <= {
        "h2",
        "h3",
        "p",
        "strong",
        "ul",
        "li",
        "code",
        "pre",
        "blockquote",
    }
    assert rendered.count("<pre>") == rendered.count("</pre>") == 1


def test_nothing_is_published_outside_github():
    assert publish(sample.typical_night(), {}) == []


def test_the_step_summary_is_appended_to(tmp_path):
    file = tmp_path / "step.md"
    file.write_text("earlier")
    report = sample.report(sample.result("lstm", "fail"), sample.result("old", "known"))
    (command,) = publish(report, {"GITHUB_STEP_SUMMARY": str(file)})
    assert file.read_text(encoding="utf-8") == f"earlier\n{render_summary(report)}"
    assert command.startswith("::error file=cases/lstm.yaml,line=9,title=lstm%3A bad_param")


def test_a_step_summary_that_cannot_be_written_is_a_warning(tmp_path):
    (command,) = publish(sample.report(), {"GITHUB_STEP_SUMMARY": str(tmp_path)})
    assert command.startswith("::warning title=gpucompat::cannot write the step summary")


def test_the_ten_annotations_cover_each_new_signature_first():
    report = sample.typical_night()
    report.complete = False
    commands = publish(report, {"GITHUB_ACTIONS": "true"})
    assert len(commands) == 10
    assert "incomplete" in commands[0]
    titles = [re.search("title=(.*?)%3A", command)[1] for command in commands[1:4]]
    assert titles == ["raw-kernel[n=0]", "avg-pool", "scatter-race"]


def test_text_from_cases_cannot_end_a_workflow_command():
    commands = publish(sample.awkward_report(), {"GITHUB_ACTIONS": "true"})
    assert len("\n".join(commands).encode().splitlines()) == len(commands) == 3
    properties, message = commands[1].removeprefix("::error ").split("::", 1)
    assert [pair.split("=")[0] for pair in properties.split(",")] == ["file", "line", "title"]
    assert "100%250A" in message
