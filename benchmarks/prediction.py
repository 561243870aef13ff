"""Hold the predictions of a run with no GPU against a report.json from a real GPU.

Exits 1 if fewer than 60% of the GPU-only errors are predicted, or if any prediction is false.
"""

import argparse
import os
import sys
from pathlib import Path

from harness.case.loader import load_cases
from harness.engine.engine import Engine
from harness.engine.options import Options
from harness.report.record import read_report

TARGET = 0.6
CORPUS = Path(__file__).parent.parent / "cases"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpu_report", type=Path)
    parser.add_argument("--cases", type=Path, default=CORPUS)
    parser.add_argument("--python", type=Path, help="the interpreter of the environment under test")
    parser.add_argument("--no-gpu-report", type=Path, help="take the predictions from here, and run nothing")
    arguments = parser.parse_args()
    real = {result.id: result for result in read_report(arguments.gpu_report).results}
    if arguments.no_gpu_report:
        results = [result for result in read_report(arguments.no_gpu_report).results if result.id in real]
    else:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        with Engine(Options(python=arguments.python)) as engine:
            results = [engine.run(case) for case in load_cases(arguments.cases) if case.id in real]

    errors = right = alike = healthy = false = 0
    for result in results:
        there, predicted = real[result.id], result.predicted
        failure, said = there.failure, predicted.mode if predicted else "nothing"
        if failure and failure.role == "candidate" and failure.mode != "wrong_result":
            errors += 1
            if predicted and predicted.mode == failure.mode:
                right += 1
                alike += (predicted.component, predicted.phase) == (failure.component, failure.phase)
            else:
                print(f"missed  {result.id}: {failure.mode} on the GPU, {said} predicted")
        elif there.verdict in ("pass", "fixed") or (failure and failure.mode == "wrong_result"):
            healthy += 1
            if predicted:
                false += 1
                print(f"FALSE   {result.id}: no error on the GPU, {said} predicted")
    extra = sum(a.seconds for result in results for a in result.attempts if a.purpose == "foresight")
    total = sum(result.seconds for result in results)
    print(f"{right} of {errors} GPU-only errors predicted with the right mode ({right / max(errors, 1):.0%})")
    print(f"{alike} of those also with the right component and phase")
    print(f"{false} predictions for the {healthy} cases that raise nothing on the GPU")
    print(f"prediction took {extra:.0f} s, on top of {total - extra:.0f} s")
    return int(bool(false) or right < TARGET * errors)


if __name__ == "__main__":
    sys.exit(main())
