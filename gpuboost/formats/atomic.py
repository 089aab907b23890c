"""Write a file so that a reader, a full disk or a kill never finds it half written."""

import contextlib
import errno
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path

_KEPT_CHARACTERS = 50  # of the target's name; at 4 bytes each they leave room in 255


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty file to write, which takes the place of `path` if the block succeeds.

    Its name ends as that of `path` does. A link is followed, and an old file's permissions are
    kept. A pipe or a device cannot be replaced, so it is yielded itself.
    """
    given = Path(path)
    if given.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(given))
    old = given.stat() if given.exists() else None
    if old is not None and not stat.S_ISREG(old.st_mode):
        yield given
        return
    if old is not None and not os.access(given, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(given))

    target = Path(os.path.realpath(given))
    temporary = target.with_name(f".{secrets.token_hex(8)}.{given.name[-_KEPT_CHARACTERS:]}")
    try:
        temporary.touch(0o666 if old is None else 0o600, exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(given)) from None
    try:
        yield temporary
        _flush(temporary, os.O_RDWR)
        if old is not None:
            _inherit(temporary, old)
        temporary.replace(target)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
    with contextlib.suppress(OSError):  # not every file system can flush a directory
        _flush(target.parent, os.O_RDONLY)


def _flush(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _inherit(path: Path, old: os.stat_result) -> None:
    """Give `path` the old file's owner and mode, as far as the user and the file system allow."""
    if os.name == "posix":
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(path, owner, group)
    with contextlib.suppress(PermissionError):
        path.chmod(stat.S_IMODE(old.st_mode))
