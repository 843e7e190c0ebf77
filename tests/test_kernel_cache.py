"""Compiled kernels run wherever their cache is read-only, full or damaged."""

import os
import subprocess
import sys

import pytest

MODULE = """
import numba
from spade_nb.core.chunks import kernel

@kernel
def double(x):
    return 2 * x

@numba.njit(cache=True)  # as scanpy's are
def of_another_library():
    pass
"""


@pytest.fixture
def cache_hits(tmp_path):
    "Runs a kernel in a new process whose home is no folder at all, and counts its loads from the cache."
    (tmp_path / "planted.py").write_text(MODULE)
    (tmp_path / "tmp").mkdir()
    kept = {
        name: value for name, value in os.environ.items() if not name.endswith(("CACHE_DIR", "CACHE_HOME"))
    }
    environment = kept | {"HOME": os.devnull, "TMPDIR": str(tmp_path / "tmp")}

    def run(first="pass"):
        script = (
            f"from planted import double; {first}; assert double(2) == 4; print(len(double.stats.cache_hits))"
        )
        return int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment))

    return run


def test_a_read_only_install_and_home(tmp_path, cache_hits):
    (tmp_path / "__pycache__").touch()  # a file here stops even root
    assert cache_hits() == 0 and not list((tmp_path / "tmp").iterdir())


def test_a_full_or_damaged_cache_costs_one_compilation(tmp_path, cache_hits):
    assert cache_hits("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))") == 0
    assert [cache_hits(), cache_hits()] == [0, 1]
    for path in tmp_path.glob("__pycache__/*.nb?"):
        path.write_bytes(b"")
    assert [cache_hits(), cache_hits()] == [0, 1]
