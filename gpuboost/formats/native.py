"""gpuboost's own model file; see docs/model-format.md."""

import binascii
import json
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

import gpuboost
from gpuboost.booster import Booster
from gpuboost.checks import check_device, check_n_jobs, check_number
from gpuboost.data.schema import Schema
from gpuboost.formats.errors import ModelFileError
from gpuboost.formats.objective import describe_objective, rebuild_objective
from gpuboost.formats.values import decode, decode_classes, encode, encode_classes
from gpuboost.model.levels import MAX_NODES, Levels, link, require, unlink
from gpuboost.params import Params

FORMAT = "gpuboost"
VERSION = 1

DTYPES = {
    "base_margin": "<f8",
    "sizes": "<i4",
    "kinds": "u1",
    "values": "<f8",
    "covers": "<f8",
    "features": "<i4",
    "thresholds": "<f8",
    "gains": "<f8",
    "set_starts": "<i4",
    "sets": "<u4",
}


def write_parts(booster: Booster, extra: Mapping[str, Any] | None) -> list[bytes]:
    """The file in pieces, so that the trees are neither scanned as JSON nor copied."""
    head = {
        "format": FORMAT,
        "version": VERSION,
        "library": gpuboost.__version__,
        "model": _describe(booster),
        "extra": encode(dict(extra or {})),
    }
    levels = unlink(booster.forest)._asdict()
    arrays = {name: np.ascontiguousarray(levels[name], dtype) for name, dtype in DTYPES.items()}
    head["checksum"] = checksum(head, arrays.values())
    members = "".join(f'"{key}": {json.dumps(value)},\n' for key, value in head.items())
    parts = [f'{{\n{members}"trees": {{'.encode()]
    for index, (name, array) in enumerate(arrays.items()):
        opening = f'{"," if index else ""}\n  "{name}": "'.encode()
        parts += (opening, binascii.b2a_base64(array.data, newline=False), b'"')
    return [*parts, b"\n}\n}\n"]


def checksum(document: Mapping[str, Any], arrays: Iterable[Any]) -> str:
    """Of the content and not the text, so that an editor may lay the file out anew."""
    head = {key: value for key, value in document.items() if key not in ("checksum", "trees")}
    text = json.dumps(head, sort_keys=True, separators=(",", ":"), allow_nan=False)
    crc = zlib.crc32(text.encode())
    for array in arrays:
        crc = zlib.crc32(array, crc)
    return f"crc32:{crc:08x}"


def _describe(booster: Booster) -> dict[str, Any]:
    return {
        "objective": describe_objective(booster.objective),
        "rounds": booster.n_rounds,
        "schema": booster.schema.to_json(),
        "classes": None if booster.classes is None else encode_classes(booster.classes),
        "needs_base_margin": booster.needs_base_margin,
        "float64_features": encode(list(booster.float64_features)),
        "sparse_missing": booster.sparse_missing,
        "predicts_classes": booster.predicts_classes,
        "trained_on": booster.device,
        "params": encode(booster.params),
        "best_iteration": encode(booster.best_iteration),
        "best_score": encode(booster.best_score),
        "evals_result": encode(booster.evals_result),
    }


def read_document(document: dict[str, Any]) -> tuple[Booster, dict[str, Any]]:
    version = check_number("the version", document["version"], 1, 2**31, whole=True)
    if version > VERSION:
        raise ModelFileError(
            f"the model file has format version {version}, but gpuboost {gpuboost.__version__} "
            f"reads up to version {VERSION}. Upgrade gpuboost"
        )
    texts = document["trees"]
    arrays = {
        name: np.frombuffer(binascii.a2b_base64(texts.pop(name), strict_mode=True), dtype)
        for name, dtype in DTYPES.items()
    }
    is_whole = document["checksum"] == checksum(document, arrays.values())
    require(is_whole and not texts, "its checksum does not match its content")
    extra = decode(document["extra"])
    require(isinstance(extra, dict), "its extra sections have no names")
    return _rebuild(document["model"], Levels(**arrays)), extra


def _rebuild(model: dict[str, Any], levels: Levels) -> Booster:
    schema = Schema.from_json(model["schema"])
    params = Params().plain() | decode(model["params"])
    booster = Booster(
        forest=link(levels, schema.n_features, schema.n_categories),
        schema=schema,
        objective=rebuild_objective(model["objective"], params),
        n_rounds=model["rounds"],
        needs_base_margin=model["needs_base_margin"],
        device=model["trained_on"],
        params=params,
        evals_result=decode(model["evals_result"]),
        best_iteration=model["best_iteration"],
        best_score=decode(model["best_score"]),
        classes=None if model["classes"] is None else decode_classes(model["classes"]),
        float64_features=tuple(model["float64_features"]),
        sparse_missing=model["sparse_missing"],
        predicts_classes=model["predicts_classes"],
    )
    check_booster(booster)
    return booster


def check_booster(booster: Booster) -> None:
    """Refuse parts that are each sound but do not belong together."""
    n_outputs, n_trees = booster.objective.n_outputs, len(booster.forest.depths)
    n_rounds = check_number("the rounds", booster.n_rounds, min(n_trees, 1), n_trees, whole=True)
    require(len(booster.forest.base_margin) == n_outputs, "an output has no base margin")
    require(n_trees % (n_rounds * n_outputs or 1) == 0, "its trees do not make whole rounds")
    if booster.classes is not None:
        counts = (1, 2) if n_outputs == 1 else (n_outputs,)
        require(len(booster.classes) in counts, "its classes do not match its outputs")
    for feature in booster.float64_features:
        check_number("a feature", feature, 0, booster.schema.n_features - 1, whole=True)
    if booster.best_iteration is not None:
        check_number("best_iteration", booster.best_iteration, 0, MAX_NODES, whole=True)
    scores = [0.0 if booster.best_score is None else booster.best_score]
    for curves in booster.evals_result.values():
        for curve in curves.values():
            scores = scores + curve
    require(all(isinstance(score, int | float) for score in scores), "a score is not a number")
    require(isinstance(booster.needs_base_margin, bool), "needs_base_margin is not a boolean")
    require(isinstance(booster.predicts_classes, bool), "predicts_classes is not a boolean")
    require(isinstance(booster.sparse_missing, bool | None), "sparse_missing is not a boolean")
    check_device(booster.device)
    check_device(booster.params["device"])
    check_n_jobs(booster.params["n_jobs"])
