"""A case that makes only the call at fault, on the inputs that it had."""

import io
from typing import Any

import numpy as np

from harness.case.case import Case
from harness.case.strict_yaml import dump_yaml
from harness.comparison.dtypes import Arrays, dtype_name, widen
from harness.engine.saved_arrays import file_stem


def small_case(case: Case, finding: dict[str, Any], inputs: Arrays) -> tuple[str, dict[str, bytes]]:
    """Its path, and its files by their paths, relative to the report."""
    stem, files, entries = file_stem(f"{case.id}-{finding['operation']}"), {}, {}
    for name, array in inputs.items():
        buffer, dtype = io.BytesIO(), dtype_name(array)
        np.save(buffer, widen(array).astype("f4") if dtype == "bfloat16" else array)  # NumPy's format has no bfloat16
        files[f"cases/{stem}-{name}.npy"] = buffer.getvalue()
        entries[name] = {"file": f"{stem}-{name}.npy", "dtype": dtype}
    data = {
        "title": f"{finding['operation']} as {case.id} calls it",
        "library": case.spec.library,
        "inputs": entries,
        "gradient": False,
        "operations": "always",
        **({} if finding["is_portable"] else {"reference": False}),
        **({"precision": "float32"} if case.spec.precision == "float32" else {}),
        "code": finding["code"],
    }
    return f"cases/{stem}.yaml", {**files, f"cases/{stem}.yaml": dump_yaml(data).encode()}
