import json

import pytest

from benchmarks import defaults
from tests.tables import make_shops

pytest.importorskip("xgboost")


def test_losses_are_compared_with_the_best_peer(tmp_path, capsys):
    frame, y = make_shops(160)
    frame[["price", "size"]].assign(target=y).to_parquet(tmp_path / "shops.parquet")
    entry = {"name": "shops", "file": "shops.parquet", "task": "binary"}
    (tmp_path / "datasets.json").write_text(json.dumps([entry]))
    (tmp_path / "peer_losses.json").write_text('{"shops": {"lightgbm": 0.25, "catboost": 0.5}}')
    defaults.main([str(tmp_path), "--peers", "xgboost", "--output", str(tmp_path / "out.json")])
    (row,) = json.loads((tmp_path / "out.json").read_text())["rows"]
    assert 0.25 < row["losses"]["gpuboost"] < row["losses"]["xgboost"]
    assert row["ratio"] == row["losses"]["gpuboost"] / 0.25
    assert f"| {row['ratio']:.3f} |" in capsys.readouterr().out.splitlines()[-1]
