"""How often a 10% loss at three neighbouring sizes is found, and how often an unchanged run raises an alarm.

A seeded simulation through the real analysis. Run it from the checkout: python -m benchmarks.regression_rates
"""

import argparse
import sys

from tests.support.simulation import trial


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--algorithms", nargs="+", default=["default"], help="one curve for each")
    arguments = parser.parse_args()
    trials = arguments.trials
    slowed = [trial(seed, 0.10, arguments.algorithms) for seed in range(trials)]
    failed = sum(any(finding.status == "fail" for finding in findings) for findings in slowed)
    alarms = sum(bool(trial(trials + seed, 0, arguments.algorithms)) for seed in range(trials))
    print(
        f"a 10% loss failed the run in {failed} of {trials} trials ({failed / trials:.2%}); the target is 95% or more"
    )
    print(
        f"an unchanged run warned or failed in {alarms} of {trials} ({alarms / trials:.2%}); the target is 1% or less"
    )
    sys.exit(failed < 0.95 * trials or alarms > 0.01 * trials)


if __name__ == "__main__":
    main()
