#!/usr/bin/env python3
"""Measures bowline beside Helm, its rivals and a bare API client. docs/performance.md gives the method."""

import argparse
import os
import platform
import signal
import sys
from dataclasses import fields
from pathlib import Path

import report
from bench import BOWLINE, HELM, HELMFILE, HELMWAVE, TORQUE, Bench
from cases import CASES
from measure import HERE, Failure
from results import Results, Workload


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return int(text)


def numbers(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)} (default: all)")
    add("--results", type=Path, metavar="FILE", help="keep the samples here, merged with those of earlier runs")
    add("--report-only", action="store_true", help="measure nothing, and print what --results holds")
    add("--json", action="store_true", help="print JSON, with every sample, instead of Markdown")

    add = parser.add_argument_group("programs and inputs").add_argument
    add(
        "--bowline",
        default=str(HERE.parent / "target/dist/bowline"),
        metavar="PATH",
        help="default: that of `cargo build --profile dist`",
    )
    add("--helm", default=HELM, metavar="PATH", help="Helm 4.2.0 (default: on PATH)")
    add("--helmfile", default=HELMFILE, metavar="PATH", help="default: on PATH")
    add("--helm-diff", type=Path, metavar="DIR", help="the plugin's folder, for `helmfile apply` and `project`")
    add("--torque", default="", metavar="PATH", help="without it, torque is left out")
    add("--helmwave", default="", metavar="PATH", help="one that embeds Helm 4; without it, helmwave is left out")
    add("--baseline", type=Path, metavar="DIR", help="an earlier checkout, for `build` to compare with")
    corpus = os.environ.get("BOWLINE_CORPUS", HERE.parent.parent / "shared/corpus")
    add("--corpus", type=Path, default=corpus, metavar="DIR", help="default: BOWLINE_CORPUS, or ../shared/corpus")

    add = parser.add_argument_group("runs").add_argument
    add("--rounds", type=positive, default=3, metavar="N", help="turns that each tool takes (default: 3)")
    add("--repeats", type=positive, default=5, metavar="N", help="bowline's runs of `again` in a turn (default: 5)")
    add("--no-peers", action="store_true", help="run only bowline, and keep the peers' samples in --results")
    add(
        "--helmfile-concurrency",
        type=numbers,
        default=[0],
        metavar="N[,N...]",
        help="several make a sweep, of which the fastest counts (default: 0, no limit)",
    )
    add("--large-concurrency", type=positive, default=256, metavar="N", help="bowline's in large stacks (default: 256)")

    add = parser.add_argument_group("workload").add_argument
    add("--seed", type=int, default=4, metavar="N", help="of the generated stacks (default: 4)")
    add("--releases", type=positive, default=100, metavar="N", help="in `generated` and `latency` (default: 100)")
    add("--large-releases", type=positive, default=1000, metavar="N", help="in `large` and `changed` (default: 1000)")
    add("--clusters", type=positive, default=5, metavar="N", help="in `fleet`, each as in `large` (default: 5)")
    add("--pruned-releases", type=positive, default=200, metavar="N", help="in `prune` (default: 200)")
    add("--values-megabytes", type=positive, default=10, metavar="N", help="in `values` (default: 10)")
    add("--plan-releases", type=positive, default=10000, metavar="N", help="beside a tenth as many (default: 10000)")
    add("--template-cases", type=positive, metavar="N", help="only the first N")
    add(
        "--platform-releases",
        type=lambda text: text.split(","),
        metavar="NAME[,NAME...]",
        help="only these, and what they need",
    )
    add("--round-trip-ms", type=positive, default=50, metavar="N", help="in `latency` (default: 50)")

    options = parser.parse_args()
    if unknown := [case for case in options.cases if case not in CASES]:
        parser.error(f"there is no case `{unknown[0]}`; there are {', '.join(CASES)}")
    if options.report_only and (options.cases or not (options.results and options.results.exists())):
        parser.error("--report-only takes no case, and needs an existing file as --results")
    return options


def run_cases(options: argparse.Namespace, results: Results) -> bool:
    """Says whether all could be measured. One that fails does not stop the rest."""
    bench = Bench(
        results,
        programs={name: getattr(options, name) for name in (BOWLINE, HELM, HELMFILE, TORQUE, HELMWAVE)},
        helm_diff_folder=options.helm_diff,
        corpus=options.corpus.resolve(),
        rounds=options.rounds,
        repeats=options.repeats,
        with_peers=not options.no_peers,
        helmfile_concurrency=options.helmfile_concurrency,
        large_concurrency=options.large_concurrency,
        baseline=options.baseline,
    )
    results.notes["machine"] = f"{len(os.sched_getaffinity(0))} cores, {platform.system()} on {platform.machine()}"
    succeeded = True
    for name in options.cases or CASES:
        print(f"measuring {name}", file=sys.stderr)
        try:
            CASES[name](bench)
            results.save()
        except (Failure, OSError) as error:
            print(f"error: {name}: {error}", file=sys.stderr)
            succeeded = False
    return succeeded


def main() -> None:
    options = parse_arguments()
    # A sandbox outlives the process that started it, so it must be taken down on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        workload = Workload(**{field.name: getattr(options, field.name) for field in fields(Workload)})
        results = Results(options.results, workload)
        succeeded = options.report_only or run_cases(options, results)
    except Failure as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    print(report.as_json(results) if options.json else report.markdown(results))
    sys.exit(0 if succeeded else 1)


if __name__ == "__main__":
    main()
