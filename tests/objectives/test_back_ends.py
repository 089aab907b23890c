"""Every objective and metric gives the same bits on any back end, thread count and cluster."""

import re

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from gpuboost.backends.cuda.gpu import open_gpu
from gpuboost.backends.cuda.scoring import CudaScorer
from gpuboost.backends.cuda.scoring.modules import scoring_source
from gpuboost.collective import SingleProcess
from gpuboost.devices import find_card
from tests.cluster import run_cluster
from tests.objectives.cases import CASES, make_case, make_labels
from tests.objectives.scoring import labelled, on_cpu, on_cuda, pose


@pytest.mark.parametrize("name", CASES)
def test_cuda_equals_the_cpu(name, cuda):
    for weighted in (False, True):
        task, margins = make_case(name, 700, weighted)
        expected = on_cpu(task, margins)
        assert np.isfinite([expected.g, expected.h]).all()
        assert expected.h.min() >= 0
        assert on_cuda(task, margins).bits() == expected.bits()


@pytest.mark.parametrize("name", ["quantiles", "binary", "classes", "ndcg", "map", "cox"])
def test_the_number_of_threads_does_not_matter(name):
    task, margins = make_case(name, 60_000)
    assert on_cpu(task, margins, n_jobs=3).bits() == on_cpu(task, margins).bits()


def test_no_kernel_has_a_race(simulate):
    simulator = simulate(check_races=True, multiprocessors=2)
    for name in ("quantiles", "binary", "classes", "map", "cox"):
        task, margins = make_case(name, 300)
        assert on_cuda(task, margins).bits() == on_cpu(task, margins).bits()
    assert set(re.findall(r"__launch_bounds__\(.*?\)\s*(\w+)\(", scoring_source())) <= set(
        simulator.launches
    )


@pytest.mark.parametrize("name", ["quantiles", "classes", "map", "cox"])
def test_a_round_neither_allocates_nor_waits(name, simulate):
    simulator = simulate()
    task, margins = make_case(name, 100)
    with open_gpu(find_card("cuda")) as gpu:
        scorer = CudaScorer(task, [gpu.constant(margins)] * 2, gpu, SingleProcess())
        gpu.commit()
        scorer.bind()
        simulator.log.clear()
        for _ in range(3):
            scorer.prepare()
            scorer.evaluate()
        assert (simulator.allocations, simulator.synchronisations) == (0, 0)
        assert scorer.collect() == [[on_cpu(task, margins).scores]] * 3
        assert scorer.collect() == []


@pytest.mark.parametrize("name", ["quantiles", "poisson", "aft normal"])
def test_a_cluster_equals_one_process(name, device):
    task, margins = make_case(name)
    expected, labels = on_cpu(task, margins), make_labels(name, 500)

    def work(collective):
        rows = np.split(np.arange(500), [130])[collective.rank]
        own = pose(labels.take(rows), collective, **CASES[name][1])
        run = on_cpu if device == "cpu" else on_cuda
        return own.base_margin, run(own, margins[:, rows], collective=collective)

    bases, results = zip(*run_cluster(2, work), strict=True)
    assert bases[0].tolist() == bases[1].tolist() == task.base_margin.tolist()
    assert results[0].scores == results[1].scores == expected.scores
    assert np.array_equal(np.hstack([result.g for result in results]), expected.g)


def test_what_needs_all_rows_is_refused_in_a_cluster():
    with pytest.raises(ValueError, match="survival:cox needs all rows in one process"):
        run_cluster(2, lambda c: pose(make_labels("cox", 50), c, **CASES["cox"][1]))


@pytest.mark.parametrize("n_rows", [2, 17, 5000])
def test_one_query_of_any_size(n_rows, cuda):
    labels = labelled(np.arange(n_rows) % 2, group=[n_rows])
    task = pose(labels, objective="rank:map", eval_metric=["map", "ndcg"])
    margins = np.random.default_rng(0).normal(size=n_rows)
    result = on_cpu(task, margins)
    assert result.scores[0] == pytest.approx(average_precision_score(labels.label, margins))
    assert abs(result.g.sum()) < 1e-12 < result.h.sum()
    assert on_cuda(task, margins).bits() == result.bits()
