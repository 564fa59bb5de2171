"""Prints a benchmark's tables, and then its result as one line of JSON."""

import argparse
import importlib
import json

NAMES = ("overhead", "edit", "unchanged", "loop", "moce", "sweep")

if __name__ == "__main__":
    parser = argparse.ArgumentParser("dev.py bench", description=__doc__)
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--full", action="store_true", help="add the cases that have no target")
    given = parser.parse_args()
    benchmark = importlib.import_module(f"{__package__}.{given.name}")
    print(json.dumps(benchmark.run(given.seed, given.full)))
