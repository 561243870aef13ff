"""Case code with a planted fault, and ways to read a result."""

import textwrap

HEALTHY = "def model(x):\n    return 2 * x\n"


def on_candidate(statement, imports="import ctypes, os, signal, subprocess, sys, time"):
    body = textwrap.indent(textwrap.dedent(statement).strip(), " " * 8)
    return f"{imports}\ndef model(x, target):\n    if target.role == 'candidate':\n{body}\n    return 2 * x\n"


def on_attempts(counter, numbers, statement):
    """The statement runs on these of the candidate's attempts, counted from 1 across processes."""
    return on_candidate(
        f"with open({str(counter)!r}, 'ab') as file:\n    file.write(b'.')\n    file.flush()\n    n = file.tell()\n"
        f"if n in {tuple(numbers)!r}:\n    {statement}"
    )


WRONG = on_candidate("x = x + 1")
RAISES = on_candidate("raise RuntimeError('cuDNN error: CUDNN_STATUS_BAD_PARAM')")
_TORCH = """\
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

def build():
    return BUILD

def model(module, x, target):
    x = x + FAULT * (target.role == "candidate") * (x - x.detach())
    BODY
"""
_EXPANDED = "(layer := nn.Linear(5, 2), layer.register_buffer('at', torch.arange(2.0).expand(4, 2)))[0]"
# By name: the module, the model's body, and the gradient in which a fault must show.
KINDS = {
    "detached loss": (None, "loss = module(x).square().sum(); loss.backward(); return loss.detach()", "grad.x"),
    "loss as a number": (None, "loss = module(x).square().sum(); loss.backward(); return loss.item()", "grad.x"),
    "backward beside an output": (None, "module(x).sum().backward(); return module.bias * 2", "grad.own.x"),
    "frozen in the model": (None, "module.bias.requires_grad_(False); return module(x)", "grad.x"),
    "reentrant checkpoint": (None, "return checkpoint(module, x, use_reentrant=True)", "grad.x"),
    "expanded buffer": (_EXPANDED, "return module(x) * module.at", "grad.x"),
    "float8": (None, "return module(x).to(torch.float8_e4m3fn)", "grad.x"),
    "nested": (None, "return torch.nested.as_nested_tensor([x[0], x[1, :2]])", "grad.x"),
}


def torch_model(body, build=None, fault=0):
    return _TORCH.replace("BUILD", build or "nn.Linear(5, 2)").replace("FAULT", str(fault)).replace("BODY", body)


def tags(result):
    failure = result.failure
    return result.verdict, failure.mode, failure.role, failure.phase


def codes(result):
    return {note.partition(":")[0] for note in result.notes}


def agreement(result):
    return {diff.name: diff.ok for diff in result.diffs}
