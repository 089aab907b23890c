"""A save either replaces the old file whole or leaves it alone."""

import errno
import os
import resource
import signal
import stat
import subprocess
import sys

import pytest

from gpuboost import load_model
from gpuboost.formats import atomic
from tests.formats import models


@pytest.fixture
def booster():
    return load_model(models.FIXTURES / "v1-booster.json")


@pytest.fixture
def old(tmp_path):
    (tmp_path / "model.json").write_text("old")
    return tmp_path / "model.json"


def test_a_full_disk_leaves_the_old_file(booster, old):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            booster.save_model(old)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_text() for path in old.parent.iterdir()] == ["old"]


def test_a_kill_leaves_the_old_file(old):
    """The kernel ends the process at the write that passes 1,000 bytes."""
    script = (
        "import resource, signal, sys, gpuboost; model = gpuboost.load_model(sys.argv[1]); "
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL); "
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); model.save_model(sys.argv[2])"
    )
    command = [sys.executable, "-B", "-c", script, models.FIXTURES / "v1-booster.json", old]
    assert subprocess.run(command, capture_output=True).returncode == -signal.SIGXFSZ
    assert old.read_text() == "old"
    assert sorted(path.stat().st_size for path in old.parent.iterdir()) == [3, 1000]


def test_links_and_permissions_stay(booster, old):
    old.chmod(0o640)
    (link := old.with_name("latest")).symlink_to(old.name)
    booster.save_model(link)
    assert link.is_symlink()
    assert load_model(old).fingerprint == booster.fingerprint
    assert stat.S_IMODE(old.stat().st_mode) == 0o640


def test_a_new_file_follows_the_umask(booster, tmp_path):
    before = os.umask(0o027)
    try:
        booster.save_model(path := tmp_path / ("m" * 255))
    finally:
        os.umask(before)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_pipe_is_written_in_place(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with atomic.replacing(pipe) as path:
        assert path == pipe
    assert pipe.is_fifo()


def test_errors_name_the_users_path(booster, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent/model\.json"):
        booster.save_model(tmp_path / "absent" / "model.json")
    with pytest.raises(IsADirectoryError):
        booster.save_model(tmp_path)
    with pytest.raises(ValueError, match="Did you mean 'gpuboost'"):
        booster.save_model(tmp_path / "model.json", format="gpubost")
    assert not list(tmp_path.iterdir())
