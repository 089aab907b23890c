"""The stage that times prediction and SHAP on the GPU beside XGBoost's, on the same forest."""

from collections.abc import Iterator

from benchmarks import serving
from benchmarks.comparison import Settings
from benchmarks.gpu_check.options import Options
from benchmarks.results import Row
from gpuboost.devices import find_card
from gpuboost.threads import count_threads

MIN_SECONDS = 0.3


def run(options: Options) -> Iterator[Row]:
    find_card("cuda")
    yield from serving.run(Settings("cuda", count_threads(None), 1, options.scale, MIN_SECONDS))
