"""False alarms over many runs of the bundled cases that have no `expect`: python -m benchmarks.healthy"""

import argparse
import sys
from collections import Counter
from pathlib import Path

from benchmarks.engines import add_options, spread
from harness import load_cases
from harness.case.case import Case
from harness.case.discovery import bundled_folder
from harness.engine.engine import Engine
from harness.judge.result import Result
from harness.report.record import read_report


def run_batch(engine: Engine, task: tuple[Case, int]) -> list[tuple[Result, int]]:
    """Results, each with the number of runs that it stands for."""
    case, count = task
    # These get a fresh process for every attempt anyway, so they may as well share one reference.
    if case.spec.cache or (case.spec.library == "torch" and case.spec.compile is not None):
        return [(engine.run(case, repeat=count), count)]
    return [(engine.run(case), 1) for _ in range(count)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=2)
    parser.add_argument("--runs", type=int, default=10, help="in each batch")
    parser.add_argument("--durations", type=Path, help="a report.json, by which the slowest cases go first")
    add_options(parser)
    given = parser.parse_args()
    cases = [case for case in load_cases(bundled_folder()) if not case.spec.expect and given.k in case.id]
    if given.durations:
        seconds = {r.id: r.seconds for r in read_report(given.durations).results}
        cases.sort(key=lambda case: -seconds.get(case.id, 0))
    passed: Counter[str] = Counter()
    for batch in spread(run_batch, [(case, given.runs) for case in cases for _ in range(given.batches)], given):
        for result, count in batch:
            passed[result.id] += count * (result.verdict == "pass")
            if result.verdict != "pass":
                print("WRONG", result.model_dump_json(), flush=True)
    wanted = given.batches * given.runs
    short = {case.id: passed[case.id] for case in cases if passed[case.id] < wanted}
    print(f"{passed.total()} of {wanted * len(cases)} runs of {len(cases)} cases passed", short or "")
    return int(bool(short))


if __name__ == "__main__":
    sys.exit(main())
