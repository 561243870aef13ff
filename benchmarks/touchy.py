"""False alarms and caught faults on healthy but touchy models: python -m benchmarks.touchy

Each bundled case tagged `touchy` runs under many seeds: as it is, with a 20% fault in one gradient of the
float32 candidate, and with a 0.1% fault in that gradient at every precision.
"""

import argparse
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from benchmarks.engines import add_options, spread
from harness import load_cases
from harness.case.case import Case
from harness.case.discovery import bundled_folder
from harness.engine.engine import Engine
from harness.judge.judgement import Lineup, judge_run

# The seed picks the parameter, so that the runs cover early and late layers, weights and biases.
TORCH_FAULT = """
healthy_build = build

def build(target, seed):
    import torch
    module = healthy_build()
    weights = list(module.parameters())
    if target.role == "candidate":
        scale = lambda grad: grad * {factor} if {everywhere} or grad.dtype == torch.float32 else grad
        weights[seed * 7 % len(weights)].register_hook(scale)
    return module
"""
JAX_FAULT = """
healthy_model = model

def model(target, {arguments}):
    import jax
    if target.role == "candidate" and ({everywhere} or {first}.dtype == "float32"):
        {first} = {first} + ({factor} - 1) * ({first} - jax.lax.stop_gradient({first}))
    return healthy_model({keywords})
"""
VARIANTS = {"healthy": None, "float32 20%": (1.2, False), "everywhere 0.1%": (1.001, True)}


@dataclass
class Answer:
    model: str
    seed: int
    variant: str
    right: bool
    notes: list[str]
    details: str


def variant_of(case: Case, seed: int, fault: tuple[float, bool] | None) -> Case:
    """The model is imported, as a project's own would be, so that JAX compiles it once and not for every seed."""
    code = f"from {module_name(case)} import *\n"
    if fault and case.spec.library == "torch":
        code += TORCH_FAULT.format(factor=fault[0], everywhere=fault[1])
    elif fault:
        names = [*case.spec.inputs, *(["module"] if "def build" in case.code else [])]
        keywords = ", ".join(f"{name}={name}" for name in names)
        code += JAX_FAULT.format(
            factor=fault[0], everywhere=fault[1], first=names[0], arguments=", ".join(names), keywords=keywords
        )
    return case.changed(code=code, seed=seed)


def module_name(case: Case) -> str:
    return case.id.replace("-", "_")


def judge(engine: Engine, task: tuple[Case, int, str]) -> Answer:
    model, seed, variant = task
    case = variant_of(model, seed, VARIANTS[variant])
    if VARIANTS[variant] is None:
        result = engine.run(case)
        return Answer(case.id, seed, variant, result.verdict == "pass", result.notes, result.model_dump_json())
    # One run must catch it, so the fresh processes that would confirm it are left out.
    with engine.attempts(case) as attempts:
        lineup = Lineup(*(side.subject(side.attempt()) for side in (attempts.reference, attempts.candidate)))
        run = judge_run(case.spec, attempts.tagger, attempts.arrays, lineup)
    caught = [(failure.mode, failure.phase, failure.role) for failure in run.failures]
    right = caught == [("wrong_result", "gradient", "candidate")]
    return Answer(case.id, seed, variant, right, run.notes, f"{run.failures} {run.comparison.wrong}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    add_options(parser)
    given = parser.parse_args()
    cases = [case for case in load_cases(bundled_folder()) if "touchy" in case.spec.tags and given.k in case.id]
    tasks = [(case, seed, variant) for seed in range(given.seeds) for case in cases for variant in VARIANTS]
    right, runs, notes = Counter(), Counter(), defaultdict(Counter)
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            Path(folder, f"{module_name(case)}.py").write_text(case.code)
        for found in spread(judge, tasks, given, [Path(folder)]):
            runs[found.model, found.variant] += 1
            right[found.model, found.variant] += found.right
            if found.variant == "healthy":
                notes[found.model].update({note.word for note in found.notes})
            if not found.right:
                print("WRONG", found, flush=True)
    print(f"{'right verdicts':22}", *(f"{variant:>16}" for variant in VARIANTS), " notes of the healthy runs")
    for case in cases:
        cells = (f"{right[case.id, variant]}/{runs[case.id, variant]}" for variant in VARIANTS)
        print(f"{case.id:22}", *(f"{cell:>16}" for cell in cells), "", dict(notes[case.id]))
    return int(right.total() < len(tasks))


if __name__ == "__main__":
    sys.exit(main())
