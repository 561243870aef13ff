"""False alarms and caught faults on healthy but touchy models: python -m benchmarks.touchy

Each bundled case tagged `touchy` runs under many seeds: as it is, with a 20% fault in one gradient of the
float32 candidate, and with a 0.1% fault in that gradient at every precision.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from harness import load_cases
from harness.case.case import Case
from harness.case.discovery import bundled_folder
from harness.case.strict_yaml import dump_yaml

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


def planted(case: Case, factor: float, everywhere: bool) -> str:
    if case.spec.library == "torch":
        return case.code + TORCH_FAULT.format(factor=factor, everywhere=everywhere)
    names = [*case.spec.inputs, *(["module"] if "def build" in case.code else [])]
    keywords = ", ".join(f"{name}={name}" for name in names)
    return case.code + JAX_FAULT.format(
        factor=factor, everywhere=everywhere, first=names[0], arguments=", ".join(names), keywords=keywords
    )


def write_cases(folder: Path, seeds: range, keyword: str) -> None:
    """Seed by seed, so that every stretch of the run has its share of the slow models."""
    touchy = [case for case in load_cases(bundled_folder()) if "touchy" in case.spec.tags and keyword in case.id]
    for seed in seeds:
        for case in touchy:
            for number, (variant, fault) in enumerate(VARIANTS.items()):
                code = planted(case, *fault) if fault else case.code
                data = {**case.data, "code": code, "seed": seed, "title": case.id, "tags": [variant]}
                (folder / f"{seed:03}-{case.id}-{number}.yaml").write_text(dump_yaml(data))


def is_right(result: dict) -> bool:
    if result["tags"] == ["healthy"]:
        return result["verdict"] == "pass"
    failure = result["failure"] or {}
    return result["verdict"] == "fail" and (failure["mode"], failure["phase"]) == ("wrong_result", "gradient")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("-k", default="", help="only models whose id holds this")
    parser.add_argument("--out", default="reports/touchy")
    options, passed_on = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        write_cases(Path(folder), range(options.first_seed, options.first_seed + options.seeds), options.k)
        command = [sys.executable, "-m", "harness", "run", folder, "--out", options.out, *passed_on]
        subprocess.run(command, stdout=subprocess.DEVNULL)
    report = json.loads(Path(options.out, "report.json").read_text())
    right, runs, notes = Counter(), Counter(), defaultdict(Counter)
    for result in report["results"]:
        key = result["title"], result["tags"][0]
        runs[key] += 1
        right[key] += is_right(result)
        if key[1] == "healthy":
            notes[key[0]].update({note.partition(":")[0] for note in result["notes"]})
        if not is_right(result):
            print("WRONG", result["id"], result["verdict"], (result["failure"] or {}).get("message"))
    print(f"right verdicts on {report['environment']['gpus'] or 'the CPU'}, in {report['seconds']:.0f} s")
    print(f"{'':22}", *(f"{variant:>16}" for variant in VARIANTS), " notes of the healthy runs")
    for model in notes:
        cells = (f"{right[model, variant]}/{runs[model, variant]}" for variant in VARIANTS)
        print(f"{model:22}", *(f"{cell:>16}" for cell in cells), "", dict(notes[model]))
    return int(right != runs or not report["complete"])


if __name__ == "__main__":
    sys.exit(main())
