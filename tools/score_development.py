"""Store the default fit's errors on the development cases, for the benchmark page."""

import argparse
import warnings
from pathlib import Path

import pandas as pd

from spade_nb.core.messages import InputNotice
from spade_nb.peers.cases import read_case
from spade_nb.peers.checks import case_error
from spade_nb.peers.timing import save_tables

RESULTS = Path(__file__).resolve().parents[1] / "nbs/studies/results/development"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, help="holds a folder for each case in peer_errors.csv")
    cases = parser.parse_args().cases
    warnings.simplefilter("ignore", InputNotice)
    table = pd.read_csv(RESULTS / "peer_errors.csv")[["case"]].drop_duplicates()
    table["error"] = [case_error(read_case(cases / name)) for name in table["case"]]
    save_tables(RESULTS, {"our_errors": table}, "python tools/score_development.py CASES")
    print(table.to_string(index=False))


if __name__ == "__main__":
    main()
