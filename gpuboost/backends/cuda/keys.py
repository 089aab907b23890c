"""The integer keys that kernels compare feature values by (see kernels/keys.cuh)."""

from gpuboost.model.keys import order_key, threshold_keys

__all__ = ["order_key", "threshold_keys"]
