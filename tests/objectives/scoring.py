"""Run a task's scorer on given margins, on either back end, without any trees."""

import functools
from typing import NamedTuple

import numpy as np

from gpuboost.backends.cpu.scoring import CpuScorer
from gpuboost.backends.cuda.gpu import open_gpu
from gpuboost.backends.cuda.scoring import CudaScorer
from gpuboost.backends.cuda.source import ROW_THREADS, join
from gpuboost.collective import SingleProcess
from gpuboost.data.labels import read_labels
from gpuboost.devices import find_card
from gpuboost.formulas.stages import stage_loop
from gpuboost.jit import unsigned
from gpuboost.task import pose_task
from gpuboost.task_params import TaskParams
from gpuboost.threads import Pool

COPY_KERNEL = """
extern "C" __global__ void __launch_bounds__(ROW_THREADS)
copy_gradients(Targets targets, i64 n_rows, f64* pairs) {
  for_own_rows(n_rows, [&](i64 row) {
    const Gradient gradient = read_gradient(targets, blockIdx.y, row);
    pairs[blockIdx.y * n_rows + row] = gradient.g;
    pairs[(gridDim.y + blockIdx.y) * n_rows + row] = gradient.h;
  });
}
"""


class Result(NamedTuple):
    g: np.ndarray  # [output, row]
    h: np.ndarray
    scores: list

    def bits(self):
        return self.g.tobytes(), self.h.tobytes(), np.array(self.scores).tobytes()


def labelled(y, weight=None, **options):
    return read_labels(len(y), y, weight, **options)


def pose(labels, collective=None, **params):
    """A task that is evaluated on its training set."""
    return pose_task(TaskParams(**params), labels, {"own": labels}, collective or SingleProcess())


@functools.cache
def copier(read):
    def copy(targets, pairs):
        for output in range(pairs.shape[1]):
            for row in range(unsigned(pairs.shape[2])):
                pairs[0, output, row], pairs[1, output, row] = read(targets, output, row)

    return stage_loop(copy, read)


def on_cpu(task, margins, n_jobs=1, collective=None):
    """The second of two rounds, so that whatever the first leaves behind shows."""
    current = np.array(margins, np.float64, ndmin=2, order="C")
    pairs = np.empty((2, *current.shape))
    with Pool(n_jobs) as pool:
        scorer = CpuScorer(task, [current, current], pool, collective or SingleProcess())
        for values in (current[:, ::-1].copy(), current.copy()):
            current[:] = values
            scorer.prepare()
            scorer.evaluate()
    copier(scorer.read_gradient)(scorer.targets, pairs)
    return Result(*pairs, scorer.collect()[1][0])


def on_cuda(task, margins, collective=None):
    margins = np.array(margins, np.float64, ndmin=2)
    n_outputs, n_rows = margins.shape
    with open_gpu(find_card("cuda")) as gpu:
        current, pairs = (gpu.zeros(k * margins.size, np.float64) for k in (1, 2))
        scorer = CudaScorer(task, [current, current], gpu, collective or SingleProcess())
        gpu.commit()
        scorer.bind()
        for values in (margins[:, ::-1], margins):
            gpu.upload(current, values)
            scorer.prepare()
            scorer.evaluate()
        code = join([], {}, text=scorer.gradient_source + COPY_KERNEL)
        arguments = {"targets": scorer.targets, "n_rows": n_rows, "pairs": pairs}
        gpu.bind(code, "copy_gradients", (2, n_outputs), ROW_THREADS, **arguments)()
        return Result(*gpu.download(pairs).reshape(2, *margins.shape), scorer.collect()[1][0])
