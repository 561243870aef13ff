"""Dotted names for the leaves of nested tuples, lists and dicts."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from harness.worker.job import CaseMistake

Branches = Callable[[Any], "Iterable[tuple[Any, Any]] | None"]


def branches(node: Any) -> Iterable[tuple[Any, Any]] | None:
    if isinstance(node, Mapping):
        return node.items()
    # A named tuple goes by position, because NumPy names the fields where CuPy does not.
    if isinstance(node, (list, tuple)):
        return enumerate(node)
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        return [(field.name, getattr(node, field.name)) for field in dataclasses.fields(node)]
    return None


def named_leaves(name: str, tree: Any, branches_of: Branches = branches) -> dict[str, Any]:
    children = branches_of(tree)
    if children is None:
        return {} if tree is None else {name: tree}
    leaves: dict[str, Any] = {}
    for key, child in children:
        for inner, leaf in named_leaves(f"{name}.{key}", child, branches_of).items():
            if inner in leaves:
                raise CaseMistake(f"two values would both be named {inner!r}; rename a key")
            leaves[inner] = leaf
    return leaves


def map_leaves(name: str, tree: Any, change: Callable[[str, Any], Any]) -> Any:
    """A tree of the same form with each leaf replaced by `change(name, leaf)`."""
    children = branches(tree)
    if children is None:
        return change(name, tree)
    mapped = {key: map_leaves(f"{name}.{key}", child, change) for key, child in children}
    if isinstance(tree, Mapping):
        return mapped
    if isinstance(tree, (list, tuple)):
        kind: Any = type(tree)
        return kind(*mapped.values()) if hasattr(tree, "_fields") else kind(mapped.values())
    twin = copy.copy(tree)
    for key, child in mapped.items():
        object.__setattr__(twin, key, child)
    return twin
