"""Holds a gradient against float64 finite differences, which catches a fault that both devices share."""

from harness.engine.trial import Side, Trial
from harness.judge.compare import Comparison
from harness.judge.outcome import Outcome
from harness.judge.probe import Probe
from harness.judge.signature import gist
from harness.judge.slopes import slope_diffs, strays
from harness.worker.numbers import dtypes_of


def check_gradient(trial: Trial, side: Side, outcome: Outcome) -> Comparison:
    """`outcome` is a clean attempt on `side`. The comparison is empty where no check is called for."""
    spec = trial.case.spec
    if spec.gradient is None or spec.library == "script":
        return Comparison([])
    if spec.library == "cupy":
        if spec.gradient.mode != "reverse" or not outcome.details.get("has_vjp"):
            return Comparison([])  # its gradient is finite differences already
        if side.target.is_candidate and not spec.gradient.check:
            # A kernel written for float32 would read float64 arrays as nonsense.
            return Comparison([], ["gradient_unchecked: `vjp` has no CPU form; `check: true` checks it on the GPU"])
    elif not spec.gradient.check:
        return Comparison([])
    if any(note.startswith("own_backward") for note in outcome.notes):
        return Comparison(
            [], ["gradient_unchecked: only the model knows of what its own backward pass is the gradient"]
        )
    measured = trial.attempt(
        side,
        purpose="finite differences",
        role="candidate" if side.target.is_candidate else "referee",
        float64=True,
        task="finite_differences",
        dtypes=dtypes_of(outcome.results),
    )
    if not measured.returned:
        return Comparison([], [f"gradient_unchecked: it has no float64 form: {gist(measured.message)[:200]}"])
    diffs = slope_diffs(measured.results)
    # The float64 gradient is right, so one that is far from it is wrong at its own precision.
    exact = trial.rerun(side, side, outcome.results)(Probe(side.role, float64=True)) or {}
    diffs.update({diff.name: diff for diff in strays(outcome.results, exact)})
    unclear = [name for name, diff in diffs.items() if not diff.checked]
    note = f"gradient_unchecked: finite differences are unsteady for {', '.join(unclear[:4])}"
    return Comparison(list(diffs.values()), [note if unclear else "gradient_checked"])
