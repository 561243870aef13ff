"""Remarks on a result. Code decides by a note's `code`; only people read its text."""

from __future__ import annotations

from enum import Enum


class Code(Enum):
    """Every kind of note, with its advice. `{}` stands for a fact of the case. docs/verdicts.md lists them all."""

    advice: str

    def __new__(cls, advice: str) -> Code:
        code = object.__new__(cls)
        # Numbered, since codes with the same advice would otherwise be one.
        code._value_, code.advice = len(cls.__members__), advice
        return code

    # Why a case did not run, or showed nothing.
    INVALID = "{}"
    DRAFT = "{}"
    REQUIRES = "{}"
    NO_GPU = "there is no GPU here, so the GPU side did not run"
    NOT_PREDICTED = "the stand-in for a GPU broke off, so a GPU's own errors may have been missed: {}"
    RANDOM = "{}"
    UNCHECKED = "{}: empty, NaN, zero, or so near rounding noise that an error of 100% would pass"
    # How the comparison decided.
    TF32 = ""
    TF32_ALLOWANCE = (
        "TF32's rounding explains the difference, and it agrees with TF32 off; an error of {} in {} would have passed"
    )
    TF32_OFF = "the figures are from a run with TF32 off"
    TF32_REFUSED = "it agrees with TF32 off, and the case asks for float32"
    BEYOND_TF32 = "a run with TF32 off agreed, but TF32's rounding cannot explain this much"
    NO_REFEREE = "there is no float64 referee, so the rule for its type applied; an error of {} in {} would have passed"
    SENSITIVE = "slightly moved inputs change the CPU's own result as much; an error of {} in {} would have passed"
    ILL_CONDITIONED = "the CPU's own rounding error is large; an error of {} in {} would have passed"
    SIGNS = "only signs differ, as they may in a decomposition's vectors; their product does not depend on them"
    TIES = "ties or pivots were chosen otherwise, which is as right, so what depends on the choice is unchecked"
    UPDATE = "the weights agree nearly to rounding, but the step that changed them is wrong, wholly or in part"
    SAME_DRAWS = (
        "each device draws other random numbers, so it was compared with dropout off and other draws made equal"
    )
    # What was compared.
    NO_REFERENCE = "there is no CPU form, so it was only required to run cleanly"
    NO_KERNEL_GRADIENT = "the kernel does not give {}, so that was not compared; `gradient: true` makes it a failure"
    OTHER_STREAM = "another stream was still writing {} when the model returned; make the current stream wait for it"
    NO_EAGER = "it runs only when compiled; eager gave {}"
    NO_RESULTS = "the script wrote no .npy file, so only its exit status was checked"
    REFUSED = "the {} raised {}"
    LEFT_OUT = "{}"
    NOT_ARRAYS = "these hold no array, and were not compared: {}"
    KEPT_ON_HOST = "the library wants {} on the CPU, so it was left there"
    PLACEMENT_UNPROVEN = "{}"
    HOST_READS_UNCHECKED = "on the CPU there is no device to read from"
    CACHE_EMPTY = "the case filled no cache, so `cache: {}` tested nothing"
    OPERATION_DIFFERS = "{} differs in float64 too, but the results agree; `operations: always` makes that a failure"
    OPERATIONS_CUT_SHORT = "under watch it ended with {}"
    BY_OPERATIONS = "the results could not be compared, but each operation agrees with float64 on its own inputs"
    # Gradients.
    NO_GRADIENT = "no float output depends on a float input or parameter"
    NOT_DIFFERENTIABLE = "the library has no derivative for {} here, so none was asked for"
    FINITE_DIFFERENCES = (
        "CuPy has no autodiff, so each gradient is the slopes along {} seeded directions; "
        "define `vjp` to test a gradient of your own"
    )
    GRADIENT_CHECKED = ""
    GRADIENT_UNCHECKED = "{}"
    OWN_BACKWARD = "the model called backward() itself, so the gradients that it left are compared"
    REENTRANT = "a reentrant checkpoint refuses autograd.grad, so backward() took the gradient"
    # Runs.
    NONDETERMINISTIC = ""
    VARIES = "its answers vary from run to run: {} different ones in {} runs"
    SECOND_CALL = "the first call of the loaded model is right, and the second fails; `second_call: true` tests that"
    SECOND_CALL_UNCHECKED = "a second call of the loaded model {}, so the repeat loaded it anew"
    REUSED_WORKER = "it failed only in a process that had already run: {}"
    RETRIED_ALONE = "it ran out of memory at first, and not with the device to itself"
    INTERMITTENT = "some runs passed; add `flaky: true` to its `expect`"
    FLAKY_EXPECTED = "its `expect` says that it comes and goes, and it did not come"
    RATE = "{} clean runs rule out a failure rate above {:.1%}"
    CHILD_PROCESS = "it left a process running, which was killed"
    OUTPUT_CUT = "it printed more than 64 KiB, of which the start and the end are kept"
    NOT_MEASURED = "it could not be called over and over: {}"
    # Watched programs.
    NOTHING_CHECKED = "{}"
    NONFINITE = "the first {} {} in {}. {}"
    OWN_DATA = "its case holds the program's own values, so look at them before you share it"
    UNCONFIRMED = "it was not tried in a fresh process"
    ONLY_IN_PROCESS = (
        "a fresh process does not show it, so it depends on this one's state, "
        "such as its memory, its flags or a kernel that it replaced"
    )
    NOT_FROM_SEED = "its inputs were too large to keep, and seeded ones do not show it in a fresh process"
    NO_CASE = "no single call that a case could make is known for it"
    LATE_FAULT = "the GPU reports a fault some calls after its cause; with CUDA_LAUNCH_BLOCKING=1 that call is named"
    # Sweeps.
    DOCUMENTED = "{} See {}"
    BUNDLED = "the bundled case {} holds a fault of this operation already"
    # Reports.
    ADDED_FAILURE = "the failure shown is old, and it now also fails as {}"
    ARRAYS_NOT_SAVED = "this run has saved 256 MiB already"

    @property
    def word(self) -> str:
        return self.name.lower()

    def note(self, *facts: object) -> Note:
        return Note(f"{self.word}: {self.advice.format(*facts)}" if self.advice else self.word)


class Note(str):
    """`code` or `code: detail`. It is text, because reports and the Python API have always given it as that."""

    @property
    def word(self) -> str:
        return self.partition(":")[0]

    @property
    def code(self) -> Code | None:
        """None for a note of a later release, or of another package's backend."""
        return Code.__members__.get(self.word.upper())

    @property
    def detail(self) -> str:
        return self.partition(": ")[2]


def listing(names: list[str], most: int = 4) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
