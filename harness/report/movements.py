"""Drift and cost: holds each result against its latest earlier figures, and puts what moved into words."""

from collections.abc import Iterable, Iterator
from itertools import islice

from ..judge.cost import held_against, reaching_back
from ..judge.drift import drift_between
from ..judge.result import Cost, Drift, Figures, Result
from ..notes import listing
from .diffs import percent
from .record import Report
from .stored_run import DIGEST_LENGTH, RECENT_RUNS, StoredRun
from .versions import changed_versions


def latest_figures(runs: Iterable[StoredRun]) -> dict[str, Figures]:
    """By case. `runs` are newest first, and not each of them need have measured."""
    latest: dict[str, Figures] = {}
    for run in islice(runs, RECENT_RUNS):
        for case_id, digest in zip(run.ids, run.digests, strict=True):
            if case_id in run.imprints:
                found = latest.get(case_id) or Figures(digest=digest, imprints=run.imprints[case_id])
                latest[case_id] = found
                if case_id in run.costs and found.digest == digest and (not found.cost or found.cost.unconfirmed):
                    found.cost = reaching_back(found.cost, run.costs[case_id])
    return latest


def apply_movements(report: Report, runs: Iterable[StoredRun], against: StoredRun | None = None) -> None:
    """`against` takes the place of `runs` for drift. An edited case is held against nothing."""
    for result in report.results:
        result.drift = result.drift if result.drift and result.drift.in_full else None
        result.cost = result.cost and result.cost.alone()
    unmoved = {r.id: r for r in report.results if r.imprints and (against or not r.drift)}
    unpriced = {result.id: result for result in report.results if result.cost}
    baselines: dict[str, Cost] = {}
    origins: dict[str, dict[str, object]] = {}
    if against:
        _drift_since(against, report, unmoved)
        unmoved = {}
    for run in islice(runs, RECENT_RUNS if unmoved or unpriced else 0):
        _drift_since(run, report, unmoved)
        for result, origin in _taken(run, report, unpriced, run.costs):
            then = baselines[result.id] = reaching_back(baselines.get(result.id), run.costs[result.id])
            origins[result.id] = origin
            if then.unconfirmed:  # an earlier night may take its place
                unpriced[result.id] = result
        if not (unmoved or unpriced):
            break
    for result in report.results:
        if result.cost and result.id in baselines:
            result.cost = held_against(baselines[result.id], result.cost).model_copy(update=origins[result.id])


def describe_drift(drift: Drift) -> str:
    size = f"by {percent(drift.size)}" if drift.size is not None else "in presence, shape, type, whole numbers or NaN"
    return f"{listing(drift.names)} moved {size}{_since(drift)}"


def describe_cost(cost: Cost) -> str:
    parts = [f"{_duration(cost.seconds)} a call{_ratio(cost.time_ratio if 'time' in cost.metrics else None)}"]
    if cost.peak_bytes is not None:
        ratio = _ratio(cost.memory_ratio if "memory" in cost.metrics else None)
        parts.append(f"{cost.peak_bytes / 2**20:,.1f} MiB at the peak{ratio}")
    parts.append(f"{_duration(cost.compile_seconds)} more for the first call")
    doubt = f"; its {' and '.join(cost.unconfirmed)} may have changed, but that is not confirmed"
    return ", ".join(parts) + (_since(cost) if cost.changed else "") + (doubt if cost.unconfirmed else "")


def movement_lines(report: Report) -> dict[str, list[tuple[str, str]]]:
    """By heading: the ids and descriptions."""
    results = report.results
    return {
        "drift": [(r.id, describe_drift(r.drift)) for r in results if r.drift and r.drift.changed],
        "changed cost": [(r.id, describe_cost(r.cost)) for r in results if r.cost and r.cost.changed],
    }


def cost_doubts(report: Report) -> list[tuple[str, str]]:
    return [
        (r.id, describe_cost(r.cost)) for r in report.results if r.cost and r.cost.unconfirmed and not r.cost.changed
    ]


def _drift_since(run: StoredRun, report: Report, waiting: dict[str, Result]) -> None:
    for result, origin in _taken(run, report, waiting, run.imprints):
        drift = result.drift or drift_between(run.imprints[result.id], result.imprints)
        result.drift = drift and drift.model_copy(update=origin if drift.changed else {"since": run.started})


def _taken(
    run: StoredRun, report: Report, waiting: dict[str, Result], held: Iterable[str]
) -> Iterator[tuple[Result, dict[str, object]]]:
    """Takes out of `waiting` the cases that this run has figures of, and gives those that are unedited."""
    digests = dict(zip(run.ids, run.digests, strict=True))
    origin: dict[str, object] = {
        "since": run.started,
        "versions": changed_versions(run.environment, report.environment),
    }
    for result in [waiting.pop(case_id) for case_id in held if case_id in waiting]:
        if digests.get(result.id) == result.digest[:DIGEST_LENGTH]:
            yield result, origin


def _since(movement: Drift | Cost) -> str:
    versions = [f"{name} {then or 'absent'} → {now or 'absent'}" for name, (then, now) in movement.versions.items()]
    when = f" since {movement.since[:10]}" if movement.since else ""
    return f"{when}, with {listing(versions) if versions else 'no version changed'}"


def _ratio(ratio: float | None) -> str:
    return f" ({ratio:.2f} times as much)" if ratio is not None else ""


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"
