"""Which CUDA the driver can run."""

from functools import cache


@cache
def cuda_major() -> int | None:
    """The newest major CUDA version that the driver supports, or None where there is no driver."""
    import pynvml

    try:
        pynvml.nvmlInit()
        try:
            return int(pynvml.nvmlSystemGetCudaDriverVersion()) // 1000
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return None
