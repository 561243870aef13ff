"""What later runs are held against: the imprints of a case's results, the results themselves, and their cost."""

import io
import zipfile
from pathlib import Path

import numpy as np

from ..comparison.dtypes import dtype_name, narrow, storable
from ..comparison.keys import Key, Kind, Results
from ..judge.cost import ROUNDS, cost_of, moves_between
from ..judge.drift import drift_between, drift_in_full, imprints_of
from ..judge.judgement import Judgement
from ..judge.result import Cost, Figures, Result, Round
from ..notes import Code
from ..words import UnableError
from .attempts import Side
from .gpus import turn_on
from .options import Options
from .saved_arrays import file_stem

# Before a move counts as drift: what a second call in one process cannot show, such as another choice of kernel.
_FRESH_RUNS = 4


def take_figures(
    side: Side, runs: list[Judgement], result: Result, earlier: Figures, options: Options, files: dict[str, bytes]
) -> None:
    """`earlier` is empty unless it is of this very case."""
    if not (answers := _answers_of(runs)):
        return
    name = f"results/{file_stem(result.id)}.npz"
    saved = _read(options.against / name) if options.against and earlier.imprints else None

    def has_drifted() -> bool:
        result.imprints = imprints_of(answers, result.diffs, result.failure is not None)
        result.drift = drift_in_full(saved, answers[0], earlier.imprints, result.imprints) if saved else None
        drift = result.drift or drift_between(earlier.imprints, result.imprints)
        return bool(drift and drift.changed)

    for _ in range(_FRESH_RUNS):
        if not has_drifted():
            break
        outcome = side.attempt(side.worker(fresh=True), "variation", afterwards="close")
        answers += [outcome.results] if outcome.returned else []
    else:
        has_drifted()
    if options.save_results:
        result.saved, files[name] = name, _packed(answers[0])


def measure(side: Side, runs: list[Judgement], earlier: Cost | None) -> Cost | None:
    """It waits until it has the machine alone, so the caller must hold no turn on it."""
    if side.target.library == "script" or not (answers := _answers_of(runs)):
        return None
    with turn_on("host", alone=True):
        return _measure(side, earlier, any(key.is_gradient for key in answers[0]))


def _answers_of(runs: list[Judgement]) -> list[Results]:
    outcomes = [run.lineup.candidate.outcome for run in runs if run.lineup.candidate]
    return [outcome.results for outcome in outcomes if outcome.returned and outcome.results]


def _measure(side: Side, earlier: Cost | None, gradient: bool) -> Cost | None:
    """Only the first process compiles. Tuning a kernel takes memory too, so its peak does not count."""
    cache, rounds, first_call = side.attempts.folder / "measuring", list[Round](), 0.0
    while len(rounds) < ROUNDS or (
        len(rounds) < 2 * ROUNDS and earlier and moves_between(earlier.rounds, rounds[:ROUNDS])
    ):
        outcome = side.attempt(
            side.worker(fresh=True, cache=cache),
            "measure",
            afterwards="close",
            task="measure",
            task_options={"gradient": gradient},
        )
        if not outcome.returned:
            side.attempts.notes.append(Code.NOT_MEASURED.note(outcome.message.partition("\n")[0][:200]))
            return None
        measured = dict(outcome.details["measured"])
        called = measured.pop("first_call")
        first_call = first_call or called
        rounds.append(Round.model_validate(measured if rounds else {**measured, "peak_bytes": None}))
    return cost_of(rounds, first_call)


def _packed(results: Results) -> bytes:
    """An array's name in the file is `KIND DTYPE SOURCE`, since NumPy's format lacks some types."""
    buffer = io.BytesIO()
    arrays = {f"{key.kind.name} {dtype_name(array)} {key.source}": storable(array) for key, array in results.items()}
    np.savez(buffer, **arrays)  # type: ignore[arg-type]
    return buffer.getvalue()


def _read(file: Path) -> Results | None:
    if not file.exists():
        return None
    results = {}
    try:
        with np.load(file) as arrays:
            for name, array in arrays.items():
                kind, dtype, source = name.split(" ", 2)
                results[Key(Kind[kind], source)] = array if dtype_name(array) == dtype else narrow(array, dtype)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise UnableError(f"--against: {file} is damaged: {error}") from None
    return results
