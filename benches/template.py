#!/usr/bin/env python3
"""Times `bowline template` beside `helm template` on a corpus of charts, and checks that both print the same."""

import argparse
import csv
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

SLOWEST_SHOWN = 10


@dataclass
class Timing:
    case: str
    helm: float
    bowline: float


def run(program: Path, arguments: list[str], folder: Path) -> tuple[float, bytes]:
    started = time.perf_counter()
    output = subprocess.run([program, *arguments], cwd=folder, capture_output=True, check=True).stdout
    return time.perf_counter() - started, output


def measure(row: dict[str, str], options: argparse.Namespace) -> Timing:
    values = [] if row["values"] == "-" else ["-f", row["values"]]
    arguments = ["template", "rel", row["chart"], "--namespace", "ns", "--kube-version", "1.34.3", "--include-crds"]
    case = " ".join([row["chart"], *values[1:]])
    helm: list[float] = []
    bowline: list[float] = []
    # In turn, so that a change in the machine's load falls on both.
    for _ in range(options.rounds):
        helm_time, expected = run(options.helm, arguments + values, options.corpus)
        bowline_time, actual = run(options.bowline, arguments + values, options.corpus)
        if actual != expected:
            sys.exit(f"the outputs differ for {case}")
        helm.append(helm_time)
        bowline.append(bowline_time)
    return Timing(case, statistics.median(helm), statistics.median(bowline))


def line(timing: Timing) -> str:
    ratio = timing.helm / timing.bowline
    return f"{timing.helm * 1000:9.0f} {timing.bowline * 1000:11.0f} {ratio:6.1f}x  {timing.case}"


def absolute(path: str) -> Path:
    return Path(path).resolve()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bowline", type=absolute, help="a release build")
    parser.add_argument("helm", type=absolute, help="Helm 4.2.0")
    parser.add_argument("corpus", type=absolute, help="a folder of charts with a cases.tsv")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    with open(options.corpus / "cases.tsv", newline="") as cases:
        rows = [row for row in csv.DictReader(cases, delimiter="\t") if row["deterministic"] == "yes"]
    timings = sorted((measure(row, options) for row in rows), key=lambda timing: -timing.helm)
    total = Timing(f"all {len(timings)} cases", sum(t.helm for t in timings), sum(t.bowline for t in timings))
    print("  helm ms  bowline ms   ratio  case")
    print("\n".join(line(timing) for timing in [total, *timings[:SLOWEST_SHOWN]]))


if __name__ == "__main__":
    main()
