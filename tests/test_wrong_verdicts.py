"""Faults that look like rounding, and rounding that looks like a fault. Each side is a NumPy function."""

import functools
import itertools

import numpy as np
import pytest

from harness.comparison.check import check
from harness.comparison.dtypes import EPSILON, narrow, widen
from harness.comparison.keys import Key, Kind
from harness.comparison.subject import Terms
from harness.worker.numbers import nudged

BFLOAT16 = EPSILON["bfloat16"]


class Side:
    """`model` gets a `Setting` and the inputs. A result named `w` is a stepped weight, and `grad` a gradient."""

    def __init__(self, model, inputs, gpu):
        self.model, self.inputs, self.gpu, self.runs = model, inputs, gpu, {}

    def evaluate(self, variation):
        if variation not in self.runs:
            moved = {
                name: nudged(a, variation.size_for(a), variation.seed, "float64" if variation.float64 else "float32")
                for name, a in self.inputs.items()
            }
            setting = Setting(self.gpu, variation, len(self.runs))
            kinds = {"w": Kind.STATE, "grad": Kind.GRADIENT}
            results = self.model(setting, **moved)
            self.runs[variation] = (
                {Key(kinds.get(name, Kind.OUTPUT), name): np.asarray(a) for name, a in results.items()},
                ", ".join(setting.drawn),
            )
        return self.runs[variation][0]

    def draws(self, variation):
        return self.runs[variation][1]


class Setting:
    def __init__(self, gpu, variation, count):
        self.gpu, self.variation, self.drawn = gpu, variation, []
        # The planted faults are those of one precision, which float64 on the candidate does not show.
        self.faulty = gpu and not variation.float64
        # What differs from run to run.
        self.luck = np.random.default_rng(count)
        self._jitter = np.random.default_rng(variation.seed)

    def rounded(self, array):
        """An operation's result."""
        moves = self._jitter.uniform(-1, 1, array.shape) * np.finfo(array.dtype).eps * self.variation.jittered
        return (array * (1 + moves)).astype(array.dtype)

    def half(self, array):
        """As under autocast. The two sides round otherwise."""
        if self.variation.float64:
            return array
        factor = 1.3 if self.gpu else 1.0
        return (widen(narrow(array * factor, "bfloat16")) / factor).astype("f4")

    def uniform(self, size, own=False):
        stream = int(self.gpu and (own or not self.variation.same_draws))
        seed = 0 if own else self.variation.other_seed
        self.drawn.append(f"{'own' if own else 'global'} {stream} {seed}")
        return np.random.default_rng([stream, seed, own]).random(size, "f4")


def judged(model, shapes, seed=0, **terms):
    rng = np.random.default_rng(seed)
    inputs = {name: rng.normal(size=shape).astype("f4") for name, shape in shapes.items()}
    return check(Side(model, inputs, False), Side(model, inputs, True), Terms(start=inputs, **terms))


def wrong(comparison):
    return [finding.key.source for finding in comparison.wrong]


def codes(comparison):
    return {note.word for note in comparison.notes}


def kinked(on, x, tipped=False):
    """A gradient in which any nudge takes one row across a kink."""
    grad = x.copy()
    grad[0] *= tipped or bool(on.variation.units and not on.variation.float64)
    return grad


def test_a_race_is_no_kink():
    def model(on, x):
        grad = kinked(on, x)
        grad[on.luck.integers(1, 64)] *= 1.2 if on.faulty else 1
        return {"grad": grad}

    comparison = judged(model, {"x": (64, 32)})
    assert (wrong(comparison), comparison.symptom) == (["grad"], "varies")


@pytest.mark.parametrize("shows_rounding", [True, False])
def test_a_reordered_sum_may_tip_a_kink_in_one_run_and_not_the_next(shows_rounding):
    def model(on, x):
        jitter = on.luck.integers(2, size=x.shape) * np.float32(2e-7 * on.faulty * shows_rounding)
        return {"sum": x * (1 + jitter).astype(x.dtype), "grad": kinked(on, x, on.faulty and not on.variation.repeat)}

    assert judged(model, {"x": (64, 32)}).ok


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fault", [None, "order", "counts"])
def test_integers_may_differ_only_as_near_ties_do(fault, seed):
    def model(on, x):
        y = x * 3 / 3 if on.gpu else x
        found = {
            "order": np.argsort(y, kind="stable"),
            "counts": np.bincount(np.clip(y * 500 + 999, 0, 1999).astype(int)),
        }
        if on.faulty and fault:
            at = 900 + on.luck.integers(200)
            found[fault][at : at + (40 if fault == "order" else 1)] = 0
        return found

    assert wrong(judged(model, {"x": 100_000}, seed)) == ([fault] if fault else [])


def training(adam, autocast, spoil):
    def model(on, x, w):
        half = on.half if autocast else lambda array: array
        gradient = half(half(x).T @ half(np.tanh(half(half(x) @ half(w)) / 8)))
        step = 1e-3 * np.sign(gradient) if adam else 1e-4 * gradient
        if on.faulty:
            spoil(step)
        return {"w": w - step * (1 if autocast else 0.01)}

    return model


def scale_rows(count, factor):
    return lambda step: np.multiply(step[:count], factor, out=step[:count])


@pytest.mark.parametrize(("adam", "autocast"), list(itertools.product([False, True], repeat=2)))
@pytest.mark.parametrize(("rows", "factor"), [(0, 1), (64, 0), (64, -1), (8, 0), (8, -1)])
def test_a_step_that_is_lost_or_reversed_in_part_fails(adam, autocast, rows, factor):
    model = training(adam, autocast, scale_rows(rows, factor))
    comparison = judged(model, {"x": (32, 64), "w": (64, 48)}, accepted_rounding=BFLOAT16 * autocast)
    assert wrong(comparison) == (["w"] if rows else [])


def test_a_unit_that_is_dead_on_one_side_loses_its_step_rightly():
    def model(on, w):
        alive = np.arange(8) >= (on.faulty and not on.variation.units)
        return {"w": w - np.float32(1e-4) * alive[:, None].astype(w.dtype)}

    assert judged(model, {"w": (8, 16)}, accepted_rounding=BFLOAT16).ok


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fault", [None, "factor", "rows"])
def test_a_steady_few_percent_in_16_bits_is_a_fault(fault, seed):
    def model(on, x, v):
        y = on.half(on.half(x) @ on.half(v))
        if on.faulty and fault == "factor":
            y *= 0.97
        if on.faulty and fault == "rows":
            y[-16:] += 0.05 * y[-17:-1]
        return {"y": y}

    comparison = judged(model, {"x": (128, 32), "v": (32, 32)}, seed, accepted_rounding=BFLOAT16)
    assert wrong(comparison) == (["y"] if fault else [])


@pytest.mark.parametrize("pinned", [False, True])
@pytest.mark.parametrize(("factor", "ok"), [(1, True), (1.01, False)])
def test_rounding_of_constants_passes_and_hides_no_fault(pinned, factor, ok):
    def model(on, x):
        places = np.arange(len(x), dtype="f4" if pinned else x.dtype)[:, None]
        periods = on.rounded(np.linspace(1.1, 1.9, 8, dtype=places.dtype))
        angles = on.rounded(places * (1 / periods) if on.gpu else places / periods)
        return {"y": x * np.sin(angles) * (factor if on.faulty else 1)}

    assert judged(model, {"x": (20_000, 8)}).ok == ok


@pytest.mark.parametrize(
    ("expected", "actual", "ok"),
    [
        (np.float32(0.1), np.float32(0.1) * np.float32(1 + 3e-7), True),
        (np.float32(0.1), np.float32(0.1001), False),
        (0.1, np.float32(0.1), False),
        (4_000_001, 4_000_002, False),
    ],
)
def test_a_number_that_was_computed_in_float32_is_judged_so(expected, actual, ok):
    def model(on):
        return {"loss": float(actual if on.gpu else expected)}

    assert judged(model, {}).ok == ok


def noisy(on, x, fault=None, own=False):
    dropped, plain = x * (on.uniform(x.shape, own) > 0.2), np.tanh(x)
    results = {"dropped": dropped, "plain": plain, "kept": x[dropped != 0], "coin": on.uniform(1, own) > 0.5}
    # All but the first show only where the numbers are not made equal.
    if on.faulty and (fault == "scaled" or not on.variation.same_draws):
        results |= {
            "scaled": {"dropped": dropped * 1.01},
            "nan": {"dropped": np.where(np.arange(x.size) == 3, np.nan, dropped)},
            "shape": {"dropped": dropped[1:]},
            "undrawn": {"plain": plain * 1.001},
        }.get(fault, {})
    return results


def test_other_draws_are_made_equal():
    comparison = judged(noisy, {"x": 256}, other_draws=True)
    assert (comparison.ok, comparison.shown, codes(comparison)) == (True, True, {"same_draws"})


@pytest.mark.parametrize(
    ("fault", "name"), [("scaled", "dropped"), ("nan", "dropped"), ("shape", "dropped"), ("undrawn", "plain")]
)
def test_other_draws_hide_no_fault(fault, name):
    assert wrong(judged(functools.partial(noisy, fault=fault), {"x": 256}, other_draws=True)) == [name]


def test_a_generator_that_no_seed_reaches_gives_no_verdict():
    comparison = judged(functools.partial(noisy, own=True), {"x": 256}, other_draws=True)
    assert (comparison.ok, comparison.shown, codes(comparison)) == (True, False, {"random"})


@pytest.mark.parametrize(
    ("ambiguous", "factor", "names"), [([], 1, ["u", "vh", "grad"]), (["signs"], 1, []), (["signs"], 1.01, ["u"])]
)
def test_vectors_may_point_the_other_way_only_where_there_was_a_choice(ambiguous, factor, names):
    def model(on, x):
        u, _, vh = np.linalg.svd(x, full_matrices=False)
        signs = np.array([1, -1, 1, -1] if on.gpu else [1] * 4, x.dtype)
        return {
            "u": u * signs * (factor if on.gpu else 1),
            "vh": vh * signs[:, None],
            "grad": x @ (vh * signs[:, None]),
        }

    comparison = judged(model, {"x": (6, 4)}, ambiguous=frozenset(ambiguous))
    assert wrong(comparison) == names
    assert names or codes(comparison) == {"signs", "unchecked"}


@pytest.mark.parametrize(
    ("ambiguous", "stable", "factor", "names"),
    [
        ([], False, 1, ["order", "grad"]),
        (["ties"], False, 1, []),
        (["ties"], False, 2, ["sorted"]),
        (["ties"], True, 2, ["sorted", "grad"]),
    ],
)
def test_ties_excuse_only_what_depends_on_them(ambiguous, stable, factor, names):
    def model(on, x):
        y = np.sign(x) / 3
        order = (
            len(y) - 1 - np.argsort(y[::-1], kind="stable") if on.gpu and not stable else np.argsort(y, kind="stable")
        )
        scale = factor if on.gpu else 1
        return {"order": order, "sorted": y[order] * scale, "grad": x[order] * scale}

    assert wrong(judged(model, {"x": 32}, ambiguous=frozenset(ambiguous))) == names


@pytest.mark.parametrize("value", [np.nan, np.inf, 7.0])
@pytest.mark.parametrize(("truth_has_it", "gpu_has_it"), list(itertools.product([False, True], repeat=2)))
def test_the_side_that_float64_agrees_with_is_never_blamed(value, truth_has_it, gpu_has_it):
    def model(on, x):
        has_it = truth_has_it if on.variation.float64 else on.gpu == gpu_has_it
        return {"y": np.where((np.arange(8) == 2) & has_it, value, x)}

    comparison = judged(model, {"x": 8})
    assert (comparison.ok, comparison.blames_reference) == (False, truth_has_it == gpu_has_it)


def test_jitter_moves_what_pytorch_computes_and_nothing_else():
    torch = pytest.importorskip("torch")
    from harness.worker.backends.torch_jitter import JitteredOperations

    x = torch.linspace(0.1, 0.9, 999)
    before, plain = x.clone(), x.sin()
    with JitteredOperations(1):
        moved, copied, whole = x.sin(), x.view(-1, 3).clone(), (x * 9).floor()
    assert not torch.equal(moved, plain)
    assert ((moved - plain).abs() <= EPSILON["float32"] * plain).all()
    assert all(map(torch.equal, (x, copied.view(-1), whole), (before, before, (before * 9).floor())))
