import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_folder():
    "The local copy of the public data sets."
    folder = os.environ.get("SPADE_NB_DATA")
    if not folder:
        pytest.skip("needs real data: set SPADE_NB_DATA to a folder of the public data sets")
    return Path(folder)
