"""What the driver says about itself."""

from contextlib import suppress
from functools import cache


@cache
def ask_driver() -> dict[str, str]:
    """Its version, the newest CUDA that it supports, and the first GPU's name. Empty where there is no driver."""
    import pynvml

    facts = {}
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        try:
            cuda = pynvml.nvmlSystemGetCudaDriverVersion()
            facts["cuda_driver"] = f"{cuda // 1000}.{cuda % 1000 // 10}"
            facts["driver"] = pynvml.nvmlSystemGetDriverVersion()
            facts["gpu"] = pynvml.nvmlDeviceGetName(pynvml.nvmlDeviceGetHandleByIndex(0))
        finally:
            pynvml.nvmlShutdown()
    return facts


def cuda_major() -> int | None:
    return int(ask_driver()["cuda_driver"].partition(".")[0]) if ask_driver() else None
