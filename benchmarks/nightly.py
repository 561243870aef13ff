"""What a second, unchanged run of the bundled cases reports as changed: python -m benchmarks.nightly drift|cost

Exits 1 if it reports anything, or if a run of all cases on a GPU takes more than 5 minutes.
"""

import argparse
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

from harness import load_cases
from harness.case.discovery import bundled_folder
from harness.judge.cost import ROUNDS, cost_of, held_against
from harness.report.movements import cost_doubts, movement_lines
from harness.report.record import Report, read_report

MOST_SECONDS = 300
SAMPLE = 20
SLOWDOWNS = (1.3, 1.5, 2.0)


def measurable(seed: int) -> list[str]:
    """A sample of the cases that have no `expect`, since a failing one may have nothing to time."""
    cases = [case for case in load_cases(bundled_folder()) if not case.spec.expect]
    return [f"{case.path}::{case.id}" for case in random.Random(seed).sample(cases, SAMPLE)]


def night(out: Path, *words: str) -> Report:
    command = [sys.executable, "-m", "harness", "run", f"--out={out}", *words]
    subprocess.run(command, stdout=subprocess.DEVNULL)
    report = read_report(out)
    verdicts = Counter(result.verdict for result in report.results)
    print(
        f"{out.name}: {dict(verdicts)} in {report.seconds:.0f} s", "" if report.complete else "INCOMPLETE", flush=True
    )
    return report


def if_slower(first: Report, second: Report, factor: float) -> Counter[str]:
    """What this host's noise lets through. It is a best case, since the measurement stands in for its own repeat."""
    before, answers = {result.id: result.cost for result in first.results}, Counter[str]()
    for result in second.results:
        if result.cost and (then := before.get(result.id)):
            rounds = [each.model_copy() for each in result.cost.rounds[:ROUNDS]]
            for each in rounds:
                each.samples = [factor * sample for sample in each.samples]
                each.fastest = each.fastest and factor * each.fastest
            cost = held_against(then, cost_of(rounds * 2, 0))
            answers["reported" if "time" in cost.metrics else "in doubt" if cost.unconfirmed else "missed"] += 1
    return answers


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["drift", "cost"], help=f"of all cases, or of a sample of {SAMPLE}")
    parser.add_argument("-n", default="auto", help="workers")
    parser.add_argument("--candidate", default="gpu", choices=["gpu", "cpu"])
    parser.add_argument("--seed", type=int, default=0, help="of the sample")
    parser.add_argument("--out", type=Path, default=Path("reports/nightly"))
    given = parser.parse_args()
    words = [f"--workers={given.n}", f"--candidate={given.candidate}"]
    words += ["--measure", *measurable(given.seed)] if given.what == "cost" else [str(bundled_folder())]
    folders = [given.out / f"{given.what}-{number}" for number in (1, 2)]
    first = night(folders[0], *words)
    second = night(folders[1], f"--baseline={folders[0]}", *words)

    held = [result for result in second.results if getattr(result, given.what)]
    print(f"{len(held)} of {len(second.results)} cases have a figure for {given.what}")
    print("in doubt:", [case_id for case_id, _ in cost_doubts(second)] or "none")
    moved = {**movement_lines(second), "new": [(r.id, r.verdict) for r in second.results if r.change == "new"]}
    for heading, lines in moved.items():
        print(f"{heading}: {len(lines)}", *(f"  {case_id}: {told}" for case_id, told in lines), sep="\n")
    for factor in SLOWDOWNS if given.what == "cost" else ():
        print(f"had the second run taken {factor} times as long: {dict(if_slower(first, second, factor))}")
    is_timed = (given.what, given.candidate) == ("drift", "gpu")
    is_slow = is_timed and max(first.seconds, second.seconds) > MOST_SECONDS
    return int(any(moved.values()) or is_slow or not (held and first.complete and second.complete))


if __name__ == "__main__":
    sys.exit(main())
