"""Values, text and inputs as Python source. Whatever a case says stays data."""

import base64
import json
import math
import textwrap
import zlib
from pathlib import Path
from typing import Any

from harness.case.inputs import inspect_input, make_input
from harness.case.schema import Input
from harness.report.escape import printable, shorten

MOST_EMBEDDED_BYTES = 8 << 20
_MOST_LISTED = 256


def literal(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(literal, value)) + "]"
    if isinstance(value, complex):
        return f"complex({literal(value.real)}, {literal(value.imag)})"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return json.dumps(value) if isinstance(value, str) and value.isascii() else repr(value)


def comment(text: str) -> str:
    return "# " + " ".join(printable(shorten(text, 300)).split())


def file_literal(content: bytes) -> str:
    """An expression for a file: its text as it stands where that is possible, and otherwise its bytes."""
    text = content.decode(errors="surrogateescape")
    if printable(text) == text:
        for quotes in ("'''", '"""'):
            if quotes not in text and not text.endswith(("\\", quotes[0])):
                return f"r{quotes}{text}{quotes}.encode()"
    return _packed(content)


def input_source(name: str, spec: Input, folder: Path, bfloat16: str) -> tuple[str, str | None]:
    """An expression for the bytes that `make_input` gives, and the `DATA[name]` that it reads, if any.

    NumPy has no bfloat16, so `bfloat16` is the expression for the type that stands in.
    """
    dtype, size = inspect_input(spec, folder)
    kind = bfloat16 if dtype == "bfloat16" else literal(dtype)
    if spec.file is None and spec.values is None:
        return _drawn(name, spec, dtype, kind), None
    if spec.file is not None and size > MOST_EMBEDDED_BYTES:
        shaped = f".reshape({tuple(spec.shape)})" if spec.shape is not None else ""
        return f"np.load({literal(str(folder / spec.file))}){shaped}.astype({kind})", None
    array = make_input(name, spec, 0, folder)
    array = array.astype("float32") if dtype == "bfloat16" else array
    if 0 < array.size <= _MOST_LISTED:
        return f"np.array({literal(array.tolist())}, {kind})", None
    read = f"np.frombuffer(DATA[{literal(name)}], {literal(array.dtype.name)})"
    return f"{read}.reshape({array.shape}).astype({kind})", _packed(array.tobytes())


def _drawn(name: str, spec: Input, dtype: str, kind: str) -> str:
    shape, rng = tuple(spec.shape or ()), f"stream({literal(name)})"
    init, first, second = spec.init or ("normal", 0.0, 1.0)
    if init in ("zeros", "ones"):
        return f"np.{init}({shape}, {kind})"
    if init == "arange":
        return f"np.arange({math.prod(shape)}).reshape({shape}).astype({kind})"
    if dtype == "bool":
        return f"np.asarray({rng}.random({shape}) < 0.5)"
    if "int" in dtype and init == "uniform":
        return f"{rng}.integers({math.ceil(first)}, {math.ceil(second)}, {shape}, {kind})"
    if "int" in dtype:
        limits = f"np.iinfo({kind}).min, np.iinfo({kind}).max"
        return f"np.asarray(np.rint({rng}.normal({first}, {second}, {shape})).clip({limits}), {kind})"
    if "complex" in dtype:
        parts = f"{rng}.{init}({first}, {second}, {(2, *shape)})"
        return f"np.tensordot([1, 1j], {parts}, 1).astype({kind})"
    return f"{rng}.{init}({first}, {second}, {shape}).astype({kind})"


def _packed(content: bytes) -> str:
    text = base64.b64encode(zlib.compress(content, 1)).decode()
    lines = "\n".join(text[start : start + 100] for start in range(0, len(text), 100))
    return f'zlib.decompress(base64.b64decode("""\n{textwrap.indent(lines, "    ")}\n    """))'
