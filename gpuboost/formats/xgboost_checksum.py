"""A checksum for XGBoost's files, which have none, kept in an attribute.

XGBoost keeps attributes when it saves a model again, but sorts them. So the sum holds only while
the mark comes after it.
"""

import zlib
from collections.abc import Mapping

from gpuboost.formats.errors import ModelFileError
from gpuboost.formats.ubjson import is_ubjson

_SUM, _BLANK = "gpuboost_crc32", b"--------"
UNSEALED = {_SUM: _BLANK.decode(), "gpuboost": "1"}  # the first attributes of a file


def seal(content: bytes) -> bytes:
    return content.replace(_BLANK, b"%08x" % zlib.crc32(content), 1)


def check_seal(content: bytes, attributes: Mapping[str, str]) -> None:
    is_as_written = is_ubjson(content) or content.startswith(b'{"learner":{')  # not laid out anew
    if list(attributes)[:2] != list(UNSEALED) or not is_as_written:
        return
    blanked = content.rstrip().replace(attributes[_SUM].encode(), _BLANK, 1)
    if f"{zlib.crc32(blanked):08x}" != attributes[_SUM]:
        raise ModelFileError(
            "the file is damaged: it has changed since it was saved. If you edited it on purpose, "
            f"delete its attribute {_SUM}"
        )
