"""What is measured. Tools take turns within each round, so that a change in the machine's load falls on all."""

import csv
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from bench import (
    BARE_CLIENT,
    BOWLINE,
    HELM,
    HELMFILE,
    Bench,
    Tool,
    check_deployed,
    deploy,
    fresh_checkout,
    measure_against,
)
from control_plane import ControlPlane, fresh_control_plane
from measure import HERE, Command, Failure, measure, output_of
from rivals import link_helm_diff, rivals
from slow_link import slow_link
from stacks import Stack, add_large_values, add_templates, add_tenants, generate, narrow, read_platform, spread

TEMPLATE_FLAGS = ["--namespace", "ns", "--kube-version", "1.34.3", "--include-crds"]


def template(bench: Bench) -> None:
    charts = bench.corpus / "charts"
    programs = {tool: bench.program(tool) for tool in ([HELM, BOWLINE] if bench.with_peers else [BOWLINE])}
    with open(charts / "cases.tsv", newline="") as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["deterministic"] == "yes"]
    with tempfile.TemporaryDirectory(prefix="bench-") as home:
        for row in rows[: bench.results.workload.template_cases]:
            operands = [row["chart"], *([] if row["values"] == "-" else ["-f", row["values"]])]
            work = " ".join(["template", *operands])
            outputs = set()
            for _ in range(bench.rounds):
                for tool, program in programs.items():
                    sample, output = measure(
                        [program, "template", "rel", *operands, *TEMPLATE_FLAGS], charts, Path(home)
                    )
                    outputs.add(output)
                    if len(outputs) > 1:
                        raise Failure(f"the outputs differ for {work}")
                    bench.results.add(work, tool, sample)


def install_and_again(bench: Bench, case: str, stack: Stack, tools: list[Tool]) -> None:
    """A rival that cannot deploy the stack drops out of the case, and the report says so."""
    failures: dict[str, Failure] = {}
    for _ in range(bench.rounds):
        for tool in (tool for tool in tools if tool.name not in failures):
            note = f"{tool.name} in `{case}`"
            bench.results.notes.pop(note, None)
            with fresh_control_plane(bench.program(BOWLINE)) as plane:
                try:
                    take_turn(bench, case, stack, tool, plane)
                except Failure as failure:
                    if tool.name in (BOWLINE, BARE_CLIENT):
                        raise
                    failures[tool.name] = failure
                    bench.results.notes[note] = f"**failed**: {str(failure).splitlines()[-1]}"
                    print(f"warning: {note}: {failure}", file=sys.stderr)


def take_turn(bench: Bench, case: str, stack: Stack, tool: Tool, plane: ControlPlane) -> None:
    works = [f"{case} install", *[f"{case} again"] * {BOWLINE: bench.repeats, BARE_CLIENT: 0}.get(tool.name, 1)]
    for in_one_checkout in [works] if tool.keeps_checkout else [[work] for work in works]:
        with fresh_checkout(stack, tool.prepare) as (folder, home):
            for work in in_one_checkout:
                sample, _ = measure_against([plane], tool, folder, home)
                check_deployed(tool, stack, plane)
                bench.record(work, tool.name, sample)


def generated(bench: Bench) -> None:
    workload = bench.results.workload
    stack = generate(workload.releases, workload.seed)
    install_and_again(bench, "generated", stack, [bench.bowline(), *rivals(bench, stack)])


def project(bench: Bench) -> None:
    """Both tools get the same Helmfile project, which Helmfile has installed."""
    workload = bench.results.workload
    stack = generate(workload.releases, workload.seed)
    flags = ["--environment=prod", "--skip-deps"]
    helmfile: Command = [bench.program(HELMFILE), "--helm-binary", bench.program(HELM), *flags]
    own: Command = [bench.program(BOWLINE), "helmfile", *flags]

    def tools(*command: str) -> list[Tool]:
        limits = [f"--concurrency={limit}" for limit in bench.helmfile_concurrency] if bench.with_peers else []
        peers = [Tool(f"{HELMFILE} {limit}", [*helmfile, *command, limit]) for limit in limits]
        return [*peers, *[Tool(BOWLINE, [*own, *command])] * bench.repeats]

    def prepare(folder: Path, home: Path) -> None:
        add_templates(folder)
        if bench.with_peers:
            link_helm_diff(bench.helm_diff(), folder, home)

    outputs = set()
    for tool in tools("template") * bench.rounds:
        with fresh_checkout(stack, prepare) as (folder, home):
            sample, output = measure(tool.command, folder, home)
        # Helmfile prints the releases of a layer in no fixed order.
        outputs.add(frozenset(document.strip() for document in output.split(b"---\n")))
        if len(outputs) > 1:
            raise Failure("the outputs of `template` differ")
        bench.record("project template", tool.name, sample)
    with fresh_control_plane(bench.program(BOWLINE)) as plane:
        deploy(Tool(HELMFILE, [*helmfile, "sync"]), stack, plane, prepare=prepare)
        for tool in tools("apply", "--detailed-exitcode") * bench.rounds:
            bench.record("project again", tool.name, deploy(tool, stack, plane, prepare=prepare))


def platform(bench: Bench) -> None:
    stack = read_platform(bench.corpus / "platform")
    if names := bench.results.workload.platform_releases:
        stack = narrow(stack, names)
    install_and_again(bench, "platform", stack, [bench.bowline(), *rivals(bench, stack)])


def large(bench: Bench) -> None:
    workload = bench.results.workload
    stack = generate(workload.large_releases, workload.seed)
    flag = f"--concurrency={bench.large_concurrency}"
    bench.results.notes["bowline's flag in `large`"] = flag
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        peers = [bench.bare_client(stack, Path(scratch))] if bench.with_peers else []
        install_and_again(bench, "large", stack, [bench.bowline(flag), *peers])


def changed(bench: Bench) -> None:
    """The change is to one ConfigMap, so no rollout follows it."""
    workload = bench.results.workload
    stack = generate(workload.large_releases, workload.seed)
    apply = bench.bowline(f"--concurrency={bench.large_concurrency}")
    diff = Tool(BOWLINE, [bench.program(BOWLINE), "diff"])
    with fresh_control_plane(bench.program(BOWLINE)) as plane:

        def run(work: str, tool: Tool, upgrades: int) -> bytes:
            with fresh_checkout(stack) as (folder, home):
                sample, output = measure_against([plane], tool, folder, home)
            check_deployed(tool, stack, plane, upgrades)
            bench.record(work, BOWLINE, sample)
            return output

        deploy(apply, stack, plane)
        for upgrades in range(bench.repeats):
            run("changed none", apply, upgrades)
            stack[len(stack) // 2].values["greeting"] = f"Hello-{upgrades}"
            if b"Changes in 1 of" not in run("changed diff", diff, upgrades):
                raise Failure("the diff does not show one changed release")
            run("changed apply", apply, upgrades + 1)


def fleet(bench: Bench) -> None:
    """One stack, in which each cluster has the releases of `large`."""
    workload = bench.results.workload
    stack = generate(workload.large_releases, workload.seed)
    bowline = bench.bowline(f"--concurrency={bench.large_concurrency}")
    with ExitStack() as sandboxes:
        program = bench.program(BOWLINE)
        planes = [sandboxes.enter_context(fresh_control_plane(program)) for _ in range(workload.clusters)]
        for work in ["fleet install", *["fleet again"] * bench.repeats]:
            with fresh_checkout(stack) as (folder, home):
                spread([plane.kubeconfig() for plane in planes], folder)
                sample, _ = measure_against(planes, bowline, folder, home)
            for plane in planes:
                check_deployed(bowline, stack, plane)
            bench.record(work, BOWLINE, sample)


def prune(bench: Bench) -> None:
    """The first release stays, since a stack with no node refuses to prune."""
    workload = bench.results.workload
    stack = generate(workload.pruned_releases + 1, workload.seed)
    for _ in range(bench.rounds):
        with fresh_control_plane(bench.program(BOWLINE)) as plane:
            deploy(bench.bowline(), stack, plane)
            bench.record("prune", BOWLINE, deploy(bench.bowline("--prune", "--yes"), stack[:1], plane))


def values(bench: Bench) -> None:
    workload = bench.results.workload
    with fresh_checkout(generate(1, workload.seed)) as (folder, home):
        add_large_values(workload.values_megabytes, folder)
        for _ in range(bench.rounds):
            bench.record("values", BOWLINE, measure([bench.program(BOWLINE), "template"], folder, home)[0])


def binary(bench: Bench) -> None:
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        stripped = Path(scratch, "bowline")
        output_of(["strip", "-o", stripped, bench.program(BOWLINE)])
        bench.results.binary_megabytes = stripped.stat().st_size / 1e6


def build(bench: Bench) -> None:
    """The build that the README's first command makes, once, with the sources already downloaded."""
    cargo = shutil.which("cargo")
    if not cargo:
        raise Failure("cannot find `cargo` on PATH")
    homes = {"CARGO_HOME": ".cargo", "RUSTUP_HOME": ".rustup"}
    variables = [f"{name}={os.environ.get(name, Path.home() / default)}" for name, default in homes.items()]
    checkouts = {"build": HERE.parent, **({"build baseline": bench.baseline} if bench.baseline else {})}
    for work, checkout in checkouts.items():
        output_of([cargo, "fetch", "--locked", "--manifest-path", checkout / "Cargo.toml"])
        profile = ["--release"] if "cargo run --release" in (checkout / "README.md").read_text() else []
        with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
            command = ["/usr/bin/env", *variables, cargo, "build", *profile, "--locked", "--target-dir", scratch]
            bench.record(work, BOWLINE, measure(command, checkout, Path(scratch, "home"))[0])


def latency(bench: Bench) -> None:
    workload = bench.results.workload
    stack = generate(workload.releases, workload.seed)
    bowline = bench.bowline()
    with fresh_control_plane(bench.program(BOWLINE)) as plane:
        deploy(bowline, stack, plane)
        with slow_link(plane.api.port, workload.round_trip_ms / 1000) as port:
            for _ in range(bench.repeats):
                bench.record("latency again", BOWLINE, deploy(bowline, stack, plane, port))


def plan(bench: Bench) -> None:
    workload = bench.results.workload
    sizes = {"plan small": workload.plan_releases // 10, "plan large": workload.plan_releases}
    for _ in range(bench.rounds):
        for work, size in sizes.items():
            with fresh_checkout(generate(size, workload.seed)) as (folder, home):
                bench.record(work, BOWLINE, measure([bench.program(BOWLINE), "plan"], folder, home)[0])


def tenants(bench: Bench) -> None:
    items = bench.results.workload.plan_releases
    for _ in range(bench.rounds):
        for work, size in {"tenants small": items // 10, "tenants large": items}.items():
            with fresh_checkout(generate(1, bench.results.workload.seed)) as (folder, home):
                add_tenants(size, folder)
                bench.record(work, BOWLINE, measure([bench.program(BOWLINE), "plan"], folder, home)[0])


CASES: dict[str, Callable[[Bench], None]] = {
    case.__name__: case
    for case in (
        template,
        generated,
        project,
        platform,
        large,
        changed,
        fleet,
        prune,
        latency,
        plan,
        tenants,
        values,
        binary,
        build,
    )
}
