"""One result in plain words, for the formats that carry text."""

from harness.judge.result import Diff, Failure, Result, Value
from harness.report.escape import printable, shorten


def describe_tags(failure: Failure) -> str:
    parts = [failure.mode, f"{failure.library} on {failure.device}", failure.component, failure.phase]
    return " · ".join(part for part in parts if part != "unknown")


def describe_result(result: Result) -> str:
    """What went wrong, how often, and the command that shows it again."""
    lines = []
    if result.failure:
        lines.append(shorten(result.failure.message.strip(), 1500))
    wrong = [diff for diff in result.diffs if not diff.ok]
    device = result.failure.device if result.failure else "gpu"
    lines += [f"{diff.name}: {describe_diff(diff, device)}" for diff in wrong[:5]]
    if len(wrong) > 5:
        lines.append(f"and {len(wrong) - 5} more results differ")
    if result.flakiness.failures:
        lines.append(f"failed {result.flakiness.failures} of {result.flakiness.runs} runs")
    if result.predicted:
        lines.append(f"predicted: {describe_tags(result.predicted)}: {shorten(result.predicted.message, 500)}")
    lines += [shorten(note, 500) for note in result.notes[:10]]
    if result.explanation:
        cures = [found for found in result.explanation.experiments if found.effect == "cures"]
        lines += [f"cured by: {found.workaround or found.switch}" for found in cures]
    if result.again:
        lines.append(f"again: {result.again}")
    return "\n".join(lines)


def describe_skip(result: Result) -> str:
    """pytest's reason for a result that is `skip` or `unverified`."""
    reasons: list[str] = list(result.notes)
    if predicted := result.predicted:
        reasons.insert(0, f"predicted: {describe_tags(predicted)}: {shorten(predicted.message, 200)}")
    return printable(f"{result.verdict}: {'; '.join(reasons)}")


def describe_diff(diff: Diff, device: str) -> str:
    if diff.problem:
        return diff.problem
    text = f"{diff.differing} of {diff.size} elements differ"
    if diff.index is None:
        return text
    sides = side_names(diff, device)
    values = {sides["reference"]: diff.reference, sides["candidate"]: diff.candidate, "float64": diff.exact}
    shown = ", ".join(f"{side} {_number(value)}" for side, value in values.items() if value is not None)
    return f"{text}; worst at {diff.index}: {shown}" if diff.index else f"differs: {shown}"


def side_names(diff: Diff, device: str) -> dict[str, str]:
    names = diff.sides or ["cpu", "gpu" if device == "gpu" else "candidate"]
    return {"reference": names[0], "candidate": names[-1]}


def _number(value: Value) -> str:
    return f"{value:.9g}" if isinstance(value, float) else str(value)
