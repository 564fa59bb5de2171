"""Prints a benchmark's tables, and then its result as one line of JSON."""

import argparse
import importlib
import json
from pathlib import Path

NAMES = (
    "overhead",
    "edit",
    "unchanged",
    "checks",
    "mend",
    "spare",
    "restraint",
    "loop",
    "moce",
    "sweep",
    "folder",
    "card",
    "cost",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser("dev.py bench", description=__doc__)
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--full", action="store_true", help="add the cases that have no target")
    parser.add_argument(
        "--folder", type=Path, help="for checks, mend, spare and restraint: labelled pictures"
    )
    given = parser.parse_args()
    if given.folder and given.name not in ("checks", "mend", "spare", "restraint"):
        parser.error("only checks, mend, spare and restraint take --folder")
    more = {"folder": given.folder} if given.folder else {}
    benchmark = importlib.import_module(f"{__package__}.{given.name}")
    print(json.dumps(benchmark.run(given.seed, given.full, **more)))
