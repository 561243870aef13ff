"""Writes a call of a function as a case."""

import inspect
import keyword
import re
from pathlib import Path
from typing import Any

import numpy as np

from harness.case.fields import RESERVED
from harness.case.strict_yaml import dump_yaml
from harness.parity.packing import is_array, is_module, pack
from harness.words import UsageError
from harness.worker.trees import named_leaves

# The pickle is this process's own, read by the same interpreter, and stands for the function's source.
_CODE = """\
from harness.worker.packed_call import PackedCall as _PackedCall

_call = _PackedCall("call.pickle", traced={traced})

{build}
def model({parameters}):
    return _call([{inputs}], {module}{provided})
"""


def write_case(folder: Path, function: Any, args: tuple[Any, ...], keys: dict[str, Any]) -> Path:
    try:
        names = [] if is_module(function) else list(inspect.signature(function).parameters)
    except ValueError:  # a built-in
        names = []
    arrays = _arrays(args, names)
    inputs = {name: _save(folder / f"{name}.npy", array) for name, array in arrays.items()}
    packed = pack(function, args, list(arrays.values()))
    options = keys.get("compile")
    if not packed.is_plain and isinstance(options, dict) and options.get("fullgraph"):
        raise UsageError("with fullgraph, give assert_parity a module or a function, and arrays as plain arguments")
    (folder / "call.pickle").write_bytes(packed.content)
    provided = [name for name in ("xp", "target") if name in names[len(args) :]]
    code = _CODE.format(
        traced=keys["library"] == "torch" and options not in (None, False),
        build="def build():\n    return _call.weights\n" if packed.has_weights else "",
        parameters=", ".join([*inputs, *provided, *(["module"] if packed.has_weights else [])]),
        inputs=", ".join(inputs),
        module="module" if packed.has_weights else "None",
        provided="".join(f", {name}={name}" for name in provided),
    )
    label = getattr(function, "__name__", type(function).__name__)
    (folder / "parity.yaml").write_text(dump_yaml({"id": label, "inputs": inputs, "code": code, **keys}))
    return folder / "parity.yaml"


def _arrays(args: tuple[Any, ...], names: list[str]) -> dict[str, Any]:
    """The arrays among the arguments, at any depth, each under a name that an input may have."""
    arrays: dict[str, Any] = {}
    for index, value in enumerate(args):
        own = names[index] if index < len(names) and names[index] != "args" else f"arg{index}"
        for path, leaf in ({} if is_module(value) else named_leaves(own, value)).items():
            if is_array(leaf) and not any(leaf is seen for seen in arrays.values()):
                name = re.sub(r"\W", "_", path, flags=re.ASCII).lstrip("_")
                unfit = name in (*arrays, *RESERVED) or keyword.iskeyword(name) or not name.isidentifier()
                arrays[f"arg{index}_{len(arrays)}" if unfit else name] = leaf
    return arrays


def _save(file: Path, value: Any) -> dict[str, str]:
    dtype = str(value.dtype).rpartition(".")[2]
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if dtype == "bfloat16" else value
    array = np.asarray(value.get() if hasattr(value, "get") else value)
    np.save(file, array.astype(np.float32) if dtype == "bfloat16" else array)
    return {"file": file.name, "dtype": dtype}
