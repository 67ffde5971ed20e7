"""How long the analyze step takes to judge a run against 1,000 stored ones, each of three made-up curves of 31 sizes.

Run it from the checkout: python -m benchmarks.history_speed [--url s3://bucket/prefix --endpoint URL]
"""

import argparse
import random
import sys
import tempfile
import time

from nccl_sweep.components.analysis.analyze import analyze_and_save
from nccl_sweep.components.analysis.history.archive import Archive
from nccl_sweep.components.analysis.history.store import Store
from nccl_sweep.components.analysis.history.trend import trend_of
from nccl_sweep.components.model.config import Config
from nccl_sweep.components.model.record import Record
from tests.support.runs import run, sweep


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--url", help="an empty history; by default a temporary folder")
    parser.add_argument("--endpoint")
    arguments = parser.parse_args()
    rng = random.Random(0)

    def night(number: int) -> Record:
        return run(number, [m for name in ("default", "ring", "tree") for m in sweep(rng=rng, algorithm=name)])

    with tempfile.TemporaryDirectory() as folder:
        url = arguments.url or folder
        archive = Archive(Store(url, arguments.endpoint), "prod")
        for number in range(arguments.runs):
            archive.save(night(number))
        config = Config.model_validate({"cluster": "prod", "history": {"url": url, "endpoint": arguments.endpoint}})
        started, cpu_started = time.perf_counter(), time.process_time()
        record = analyze_and_save(night(arguments.runs), config)
        judged_s, cpu_s = time.perf_counter() - started, time.process_time() - cpu_started
        started = time.perf_counter()
        trend = trend_of(Archive(Store(url, arguments.endpoint), "prod"))
        trend_s = time.perf_counter() - started
    print(record.assessment and record.assessment.baseline_summary)
    print(f"judged with {arguments.runs} stored runs in {judged_s:.2f} s ({cpu_s:.2f} s of CPU); the target is 5 s")
    print(f"the trend of all {len(trend.runs)} took {trend_s:.2f} s")
    sys.exit(judged_s >= 5)


if __name__ == "__main__":
    main()
