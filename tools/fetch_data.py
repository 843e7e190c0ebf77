"""Download every public file that the tests and the site read, into the folder that SPADE_NB_DATA names."""

import os
import sys
from pathlib import Path

import pandas as pd
import pooch

from spade_nb.datasets.fetch import registry

ONLY_FOR_TESTS = Path(__file__).parents[1] / "tests" / "data" / "published.tsv"


def main() -> None:
    if not (folder := os.environ.get("SPADE_NB_DATA")):
        sys.exit("Set SPADE_NB_DATA to the folder that should receive the data.")
    files = pd.concat([registry(), pd.read_csv(ONLY_FOR_TESTS, sep="\t", index_col="file")])
    store = pooch.create(
        folder, "", registry=dict(files["sha256"]), urls=dict(files["url"]), retry_if_failed=3
    )
    for name in files.index:
        store.fetch(name)


if __name__ == "__main__":
    main()
