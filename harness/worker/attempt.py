"""One attempt: load the code, build, run the model, and take its gradient."""

from __future__ import annotations

import random
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from harness.worker.backend import Adopted, Backend, Named, Program
from harness.worker.code import Target, case_imports, load_code
from harness.worker.job import CaseMistake, Job, PlacementError
from harness.worker.numbers import (
    EPSILON,
    Arrays,
    dtype_name,
    is_inexact,
    narrow,
    nudged,
    portable,
    seeded_normal,
    widen,
)

Send = Callable[[dict[str, Any], Arrays], None]


class Attempt:
    def __init__(self, backend: Backend, job: Job, arrays: Arrays, send: Send) -> None:
        self.backend, self.job, self.arrays, self.send = backend, job, arrays, send
        # These go back with the results, and with an error.
        self.notes: list[str] = []
        self.details: dict[str, Any] = {}
        self.results: Arrays = {}
        self._scope = ExitStack()

    def perform(self) -> None:
        with case_imports(self.job), self._scope:
            if self.job.task:
                import_module(f"harness.worker.tasks.{self.job.task}").perform(self)
            else:
                self.run(self.build())

    def enter(self, phase: str) -> None:
        """Tell the engine at once, so that it knows the phase of a crash or a hang."""
        self.send({"event": "phase", "phase": phase}, {})

    def seed(self) -> None:
        random.seed(self.job.seed)
        np.random.seed(self.job.seed)
        self.backend.seed(self.job.seed)

    def build(self) -> Program:
        job, backend = self.job, self.backend
        self.enter("build")
        self.seed()
        with backend.precision(replace(job, float64=False), self.arrays):
            code = load_code(job)
        if not hasattr(code, "model") and not hasattr(code, "build"):
            raise CaseMistake("the code defines neither `model` nor `build`")
        target = Target(job.device, backend.native, job.role)
        constants = {"seed": job.seed, **job.matrix, "xp": backend.xp, "target": target}
        values = {name: self.arrays[name] for name in self.arrays if name.partition(".")[0] != "module"}
        program = Program(job, code, constants, list(values), values, values)
        if hasattr(code, "prepare") and not job.prepared:
            values.update(self._prepare(program))
            program = replace(program, inputs=list(values))
        adopted = Adopted(None, {}, [])
        if hasattr(code, "build"):
            # At the case's own precision even for the referee, so that it builds the same module.
            with backend.precision(replace(job, float64=False), values):
                self.seed()
                built = program.call("build", {name: backend.upload(values[name]) for name in values})
                if built is None:
                    raise CaseMistake("build() returned nothing; return the module")
                adopted = backend.adopt(built, program)
                for name, weight in adopted.weights.items():
                    values[name] = self.arrays[name] if name in self.arrays else self.download(name, weight)
            backend.synchronize()
            program = replace(program, module=adopted.module)
            if adopted.left_out:
                self.notes.append(f"left_out: {', '.join(adopted.left_out[:4])}: neither differentiated nor compared")
            elif not adopted.weights:
                self.notes.append(f"left_out: no weight was found in the {type(built).__name__} that build() returned")
        if not job.prepared:
            made = {name: array for name, array in values.items() if array is not self.arrays.get(name)}
            self.send({"event": "setup"}, made)
        # After the code has run, so that a switch beats a setting at its top level.
        for switch in job.switches:
            self._scope.enter_context(backend.switches[switch]())
        self._scope.enter_context(backend.precision(job, values))
        adjusted = {name: self.adjust(array) for name, array in values.items()}
        return replace(program, values=adjusted, wrt=_wrt(job, program, adopted))

    def run(self, program: Program) -> None:
        self.enter("forward")
        self.seed()
        run = self.backend.bind(program)
        outputs, weights = run.forward()
        self.backend.synchronize()
        self._keep(outputs)
        changed: Named = {}
        for name, weight in weights.items():
            after, before = self.download(name, weight), program.values.get(name)
            if before is None or after.tobytes() != before.tobytes():
                state = "state" + name[len("module") :]
                self.results[state], changed[state] = after, weight
        gradients = getattr(run, "left_gradients", {})
        # A training step need return nothing, or only numbers.
        self._prove_placement(outputs or changed, [*changed.values(), *gradients.values()])
        self.details["random"] = self.backend.random_draws(self.job.code)
        has_gradient = any(is_inexact(self.results[name]) for name in outputs) or gradients
        if self.job.gradient and program.wrt and has_gradient:
            self.enter("gradient")
            order = self.job.gradient["order"]
            if self.job.gradient["mode"] == "forward":
                orders = self.push_forward(program, order)
            else:
                orders = run.pull_back(self.cotangent, order)
            self.backend.synchronize()
            for prefix, gradients in zip(["grad1", "grad"][-order:], orders):
                self._keep({f"{prefix}.{name}": gradient for name, gradient in gradients.items()})
            self.notes += getattr(run, "notes", [])
        if self.job.gradient and not any(name.startswith("grad") for name in self.results):
            self.notes.append("no_gradient: no float output depends on a float input or parameter")
        self.details["random"] = self.backend.random_draws(self.job.code)  # a backward pass may draw too
        self.details["has_vjp"] = hasattr(program.code, "vjp")

    def push_forward(self, program: Program, order: int) -> list[Named]:
        """One derivative per input, and one for the module: a pass per parameter would take too long."""
        orders: list[Named] = [{} for _ in range(order)]
        for group, tangents in self.tangents(program).items():
            self.seed()
            for kept, found in zip(orders, self.backend.bind(program).push_forward(tangents, order)):
                kept.update({group + name[len("output") :]: value for name, value in found.items()})
        return orders

    def tangents(self, program: Program) -> dict[str, Arrays]:
        groups: dict[str, Arrays] = {}
        for name in program.wrt:
            like = program.originals[name]
            tangent = seeded_normal(self.job.seed, f"tangent.{name}", like.shape, dtype_name(like))
            groups.setdefault(name.partition(".")[0], {})[name] = self.adjust(tangent)
        return groups

    def cotangent(self, name: str, shape: tuple[int, ...], dtype: str) -> np.ndarray:
        """Random, because the gradient of a plain sum vanishes through normalisation and softmax."""
        own = self.job.dtypes.get(name, dtype) if self.job.float64 else dtype
        if shape == () and name == "output":
            return narrow(np.ones(()), dtype)
        return narrow(widen(self.adjust(seeded_normal(self.job.seed, name, shape, own))), dtype)

    def adjust(self, array: np.ndarray) -> np.ndarray:
        """Nudge and widen, as the job asks."""
        job, dtype = self.job, dtype_name(array)
        if not is_inexact(array) or not (job.float64 or job.nudge_units):
            return array
        wide = widen(array)
        if job.nudge_units:
            wide = nudged(wide, job.nudge_units * max(EPSILON[dtype], job.nudge_floor), job.nudge_seed, dtype)
        return wide if job.float64 else narrow(wide, dtype)

    def download(self, name: str, value: Any) -> np.ndarray:
        if self.backend.device_of(value) is not None:
            return portable(self.backend.download(value))
        if not isinstance(value, (np.ndarray, np.generic, bool, int, float, complex)):
            raise CaseMistake(f"{name} is a {type(value).__name__}; expected arrays, or containers of them")
        return _numeric(name, value)

    def _keep(self, results: Named) -> None:
        self.results.update({name: self.download(name, value) for name, value in results.items()})

    def _prepare(self, program: Program) -> Arrays:
        self.seed()
        copies = {name: array.copy() for name, array in program.values.items()}
        made = program.call("prepare", copies, rng=np.random.default_rng(self.job.seed))
        if not isinstance(made, dict):
            raise CaseMistake(f"prepare() returned a {type(made).__name__}; expected a dict of NumPy arrays")
        for name in made:
            if not str(name).isidentifier() or name == "module" or name in program.constants:
                raise CaseMistake(f"prepare() returned the key {name!r}, which cannot be an input's name")
        return {name: _numeric(name, value) for name, value in made.items()}

    def _prove_placement(self, outputs: Named, left: list[Any]) -> None:
        """A Python number has no device, so the weights and gradients that the model `left` speak for it."""
        if not outputs:
            raise CaseMistake("the model returned no array")
        if self.job.device != "gpu":
            return
        only_numbers = all(isinstance(value, (int, float, complex)) for value in outputs.values())
        if only_numbers and any(self.backend.device_of(value) == "gpu" for value in left):
            return
        away = [name for name, value in outputs.items() if self.backend.device_of(value) != "gpu"]
        # Counts and lengths may live on the host beside results that show where the work was done.
        computed = [name for name in away if is_inexact(self.results[name]) and self.results[name].ndim]
        if computed or len(away) == len(outputs):
            raise PlacementError(
                f"{(computed or away)[0]} is not on the GPU, so nothing shows that the GPU computed it: "
                "the library fell back to the CPU, or the model moved its result to the host"
            )


def _numeric(name: str, value: Any) -> np.ndarray:
    array = np.array(value)
    if array.dtype.kind in "OUSMm":
        raise CaseMistake(f"{name} holds {array.dtype}; expected numbers")
    return portable(array)


def _wrt(job: Job, program: Program, adopted: Adopted) -> list[str]:
    if job.gradient is None:
        return []
    floats = [name for name in [*program.inputs, *adopted.parameters] if is_inexact(program.values[name])]
    if job.gradient["wrt"] is None:
        return floats
    names = {name: name for name in floats} | {alias: name for alias, name in adopted.aliases.items() if name in floats}
    chosen: dict[str, None] = {}
    for wanted in job.gradient["wrt"]:
        found = [name for known, name in names.items() if known == wanted or known.startswith(wanted + ".")]
        if not found:
            raise CaseMistake(f"gradient.wrt: found {wanted!r}; allowed: {', '.join(floats[:20]) or 'none'}")
        chosen.update(dict.fromkeys(found))
    return list(chosen)
