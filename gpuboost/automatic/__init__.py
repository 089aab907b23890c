"""What a fit chooses for itself when `n_estimators` is not given; see docs/defaults.md."""

from gpuboost.automatic.search import fit

__all__ = ["fit"]
