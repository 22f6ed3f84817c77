"""Runs random graphs beside eager, and prints each that fails."""

import argparse
import os
import sys
from collections import Counter

from tools.random_graphs.check import check_seed
from vkq.backend.target.tuning import TUNINGS


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed; default: 0")
    parser.add_argument("--count", type=int, default=1000, help="of seeds; default: 1000")
    options = parser.parse_args()
    os.environ |= {"VKQ_VERIFY_GRAPH": "1", "VKQ_SLOW_FEATURES": "1"}
    outcomes = Counter({"passed": 0, "failed": 0})
    for seed in range(options.first, options.first + options.count):
        os.environ["VKQ_TUNING"] = TUNINGS[
            seed // 2 % len(TUNINGS)
        ].name  # a pair takes both routes
        try:
            check_seed(seed)
            outcomes["passed"] += 1
        except AssertionError as failure:
            outcomes["failed"] += 1
            print(f"{failure}\n", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()))
    return int(outcomes["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
