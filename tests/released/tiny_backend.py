"""Another package's backend, with only the members that 633a477 declares. Its arrays wrap NumPy's."""

from contextlib import nullcontext

import numpy as np

from harness.worker.backend import Adopted, Backend
from harness.worker.job import PlacementError


class Array:
    def __init__(self, data):
        self.data = np.array(data)

    def __mul__(self, other):
        return Array(self.data * getattr(other, "data", other))


class TinyRun:
    """Differentiates models that are elementwise and linear in each value, as the tests' are."""

    def __init__(self, program):
        self._program = program

    def forward(self):
        weights = {name: Array(value) for name, value in self._program.values.items() if name.startswith("module.")}
        return {"output": self._call()}, weights

    def pull_back(self, cotangent, order):
        output = self._call().data
        seed = cotangent("output", output.shape, output.dtype.name)
        return [{name: self._call(**{name: seed}) for name in self._program.wrt}]

    def push_forward(self, tangents, order):
        return [{"output": Array(sum(self._call(**{name: along}).data for name, along in tangents.items()))}]

    def _call(self, **changed):
        program = self._program
        assert program.job.role in ("reference", "candidate", "referee")
        assert program.originals.keys() == program.values.keys()
        arrays = {name: Array(value) for name, value in {**program.values, **changed}.items()}
        module = program.module and {key: arrays[f"module.{key}"] for key in program.module}
        return program.call("model", arrays, module=module)


class Duck:
    def __init__(self):
        self.xp = np
        self.native = "tiny"
        self.packages = ()
        self.preload = {}
        self.switches = {"tf32": nullcontext}
        self.conjugates = False

    def start(self, device, cache, cache_everything):
        if device != "cpu":
            raise PlacementError("tiny has no GPU")
        return {"version": "1"}

    def precision(self, job, values):
        return nullcontext()

    def seed(self, seed):
        pass

    def random_draws(self, code):
        return ""

    def upload(self, array):
        return Array(array)

    def download(self, value):
        return value.data.copy()

    def device_of(self, value):
        return "cpu" if isinstance(value, Array) else None

    def synchronize(self):
        pass

    def adopt(self, built, program):
        weights = {f"module.{key}": value for key, value in built.items()}
        return Adopted(list(built), weights, list(weights), aliases={}, left_out=[])

    def bind(self, program):
        return TinyRun(program)

    def global_state(self):
        return {}

    def release_memory(self):
        return True


class Derived(Duck, Backend):
    """Inherits whatever a later `Backend` adds, which `Duck` does not."""


class Misplaced(Duck):
    def start(self, device, cache, cache_everything):
        raise PlacementError("tiny found no device")
