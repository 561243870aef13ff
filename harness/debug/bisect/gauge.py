"""Turns a measured cost into a pass or a failure, for `bisect --metric`."""

import math
from dataclasses import replace

from ...judge.cost import held_against
from ...judge.result import Cost
from ...words import Metric
from .search import Reading


class Gauge:
    """It must see the good end first, and then the bad one."""

    def __init__(self, metric: Metric) -> None:
        self.metric = metric
        self.good: Cost | None = None
        self._bad_ratio: float | None = None

    def read(self, reading: Reading, is_good_end: bool) -> Reading:
        if reading.cost is None:
            return reading
        cost = Cost.model_validate(reading.cost)
        self.good = self.good or cost
        cost = held_against(self.good, cost)
        ratio = (cost.time_ratio if self.metric == "time" else cost.memory_ratio) or 0.0
        # Of several releases that add to it, the one to name brings the greater part.
        if is_good_end or ratio <= 1 or ratio < math.sqrt(self._bad_ratio or 1):
            return reading
        rise = f"{ratio:.2f} times the good end's {self.metric}"
        if self.metric in cost.unconfirmed:
            return replace(reading, problem=f"{rise}, which a slower or busier host may explain")
        if self.metric not in cost.metrics:
            return reading
        self._bad_ratio = self._bad_ratio or ratio
        return replace(reading, signature=self.metric, message=rise)
