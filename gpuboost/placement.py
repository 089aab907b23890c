"""Where a trained model works. What a call asks for is a demand, and what it inherits a wish."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from gpuboost.checks import check_device, check_n_jobs
from gpuboost.devices import DeviceError
from gpuboost.threads import count_cores

T = TypeVar("T")

_count_cores = functools.cache(count_cores)  # counting takes longer than a small batch does


class Placement(NamedTuple):
    device: str
    n_jobs: int | None
    is_demanded: bool

    def run(self, job: Callable[[str, int | None], T]) -> T:
        """Call `job(device, n_jobs)`. The host that serves may lack the GPU that trained."""
        try:
            return job(self.device, self.n_jobs)
        except DeviceError:
            if self.is_demanded:
                raise
        return job("auto", self.n_jobs)


def place(
    device: str | None,
    n_jobs: int | None,
    is_large: bool,
    trained: Mapping[str, Any],
    settings: Mapping[str, Any] | None = None,
) -> Placement:
    """As asked, or else as an estimator's `settings` or training say, but a small job on the CPU.

    A setting that has changed since training counts as asked for.
    """
    settings = settings or trained
    is_demanded = device is not None or settings["device"] != trained["device"]
    if device is None:
        device = settings["device"] if is_large else "cpu"
    n_jobs = settings["n_jobs"] if n_jobs is None else n_jobs
    check_device(device)
    check_n_jobs(n_jobs)
    if n_jobs is not None and n_jobs > 1 and n_jobs == trained["n_jobs"]:
        n_jobs = min(n_jobs, _count_cores())
    return Placement(device, n_jobs, is_demanded)
