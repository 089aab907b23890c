"""Read and write model files of any format."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpuboost.booster import Booster
from gpuboost.checks import suggest
from gpuboost.formats import native, ubjson, xgboost_reader
from gpuboost.formats.atomic import replacing
from gpuboost.formats.errors import ModelFileError, reporting_damage
from gpuboost.formats.xgboost_checksum import check_seal
from gpuboost.formats.xgboost_writer import xgboost_bytes

MAX_FILE_BYTES = 16 << 30
_HEAD_BYTES = 4096
_BEFORE_JSON = b" \t\r\n\0\xef\xbb\xbf\xfe\xff"  # white space and byte-order marks, in any UTF

Source = str | os.PathLike[str] | bytes | bytearray | memoryview


def dumps(booster: Booster, extra: Mapping[str, Any] | None = None) -> bytes:
    """A model file's content. `extra` has named sections of plain values to keep with it."""
    return b"".join(_within_limit(native.write_parts(booster, extra)))


def loads(content: bytes) -> Booster:
    return read(content)[0]


def save_model(
    booster: Booster,
    path: str | os.PathLike[str],
    format: str = native.FORMAT,
    extra: Mapping[str, Any] | None = None,
    sparse: bool | None = None,
) -> None:
    """Replace `path` in one step, or leave it as it was."""
    if format == native.FORMAT:
        parts = _within_limit(native.write_parts(booster, extra))
    elif format == "xgboost":
        kind = "ubj" if Path(path).suffix.lower() == ".ubj" else "json"
        parts = [xgboost_bytes(booster, kind, sparse=sparse)]
    else:
        raise ValueError(f"unknown format {format!r}. {suggest(format, ['gpuboost', 'xgboost'])}")
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.writelines(parts)


def read(source: Source) -> tuple[Booster, dict[str, Any]]:
    """The model in a file, or in a file's content, and its extra sections."""
    if isinstance(source, bytes | bytearray | memoryview):
        return _read_content(bytes(source))
    try:
        return _read_content(_read_file(Path(source)))
    except ModelFileError as error:
        raise ModelFileError(f"{os.fspath(source)}: {error}") from error.__cause__


def _read_file(path: Path) -> bytes:
    with path.open("rb") as file:
        _check_size(os.fstat(file.fileno()).st_size)
        _check_opening(file.peek(_HEAD_BYTES))
        return file.read()


def _read_content(content: bytes) -> tuple[Booster, dict[str, Any]]:
    _check_size(len(content))
    _check_opening(content[:_HEAD_BYTES])
    with reporting_damage():
        document = (ubjson if ubjson.is_ubjson(content) else json).loads(content)
        if "learner" in document:
            check_seal(content, document["learner"].get("attributes", {}))
        del content
        if document.get("format") == native.FORMAT:
            return native.read_document(document)
        if "learner" in document:
            return xgboost_reader.read_document(document)
    raise ModelFileError("the file is damaged, or is JSON that holds no model")


def _check_opening(head: bytes) -> None:
    if head.startswith(b"\x80"):
        raise ModelFileError("the file is a pickle. If you trust it, open it with pickle.load")
    if head.startswith(b"binf"):
        raise ModelFileError("the file has XGBoost's old binary format. Save it there as JSON")
    if not head.lstrip(_BEFORE_JSON).startswith(b"{"):
        raise ModelFileError("the file is damaged, or is not a model: it does not open with '{'")


def _check_size(n_bytes: int) -> None:
    if n_bytes > MAX_FILE_BYTES:
        raise ModelFileError(
            f"the model file takes {n_bytes:,} bytes, but the limit is {MAX_FILE_BYTES:,}"
        )


def _within_limit(parts: list[bytes]) -> list[bytes]:
    _check_size(sum(map(len, parts)))
    return parts
