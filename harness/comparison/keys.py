"""What each of a model's results is."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

import numpy as np


class Kind(IntEnum):
    """In the order in which they are computed."""

    OUTPUT = 0
    STATE = 1
    # Where a second order is asked for, the first.
    FIRST_GRADIENT = 2
    GRADIENT = 3
    # Finite differences along the directions that move equal elements apart.
    UNTIED_SLOPES = 4
    # An input of a call that an operation check has found wrong.
    CALL_INPUT = 5


class Key(NamedTuple):
    kind: Kind
    # An output's name, or the name of the input or weight that was changed or differentiated.
    source: str

    @property
    def is_gradient(self) -> bool:
        return self.kind in (Kind.FIRST_GRADIENT, Kind.GRADIENT)

    @property
    def is_input(self) -> bool:
        """An input as the call left it, and no weight of the module."""
        return self.kind is Kind.STATE and self.source.partition(".")[0] != "module"

    def __str__(self) -> str:
        """Its name in reports and in `expect.diffs`."""
        if self.kind is Kind.OUTPUT:
            return self.source
        if self.kind is Kind.STATE:
            return f"state.{self.source}" if self.is_input else f"state{self.source.removeprefix('module')}"
        return f"{'grad1' if self.kind is Kind.FIRST_GRADIENT else 'grad'}.{self.source}"


Results = dict[Key, np.ndarray]


def in_order(keys: Iterable[Key]) -> list[Key]:
    return sorted(dict.fromkeys(keys), key=lambda key: key.kind)
