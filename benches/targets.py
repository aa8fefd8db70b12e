"""The targets, and how the samples stand against them."""

import operator
from dataclasses import dataclass

from bench import BARE_CLIENT, BOWLINE, HELM, HELMFILE
from measure import Sample
from results import Results
from rivals import RIVALS
from stacks import critical_path, generate

SLOWEST_COUNTED = 10
RELATIONS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


@dataclass(frozen=True)
class Target:
    work: str
    measure: str
    figure: float | None
    """None until all that it needs has been measured."""
    relation: str
    bound: float
    unit: str = "x"

    @property
    def holds(self) -> bool | None:
        return None if self.figure is None else bool(RELATIONS[self.relation](self.figure, self.bound))


def ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above is not None and below else None


def template_pairs(results: Results) -> list[tuple[str, Sample, Sample]]:
    """Each case with Helm's medians and bowline's, Helm's slowest first."""
    works = [work for work in results.samples if work.startswith("template ")]
    pairs = [(work, results.best(work, HELM), results.best(work, BOWLINE)) for work in works]
    return sorted(((work, helm, own) for work, helm, own in pairs if helm and own), key=lambda pair: -pair[1].wall)


def targets(results: Results) -> list[Target]:
    def of(work: str, tool: str = BOWLINE, figure: str = "wall") -> float | None:
        sample = results.best(work, tool)
        return getattr(sample, figure) if sample else None

    def beside_helmfile(work: str, figure: str = "wall") -> float | None:
        return ratio(of(work, HELMFILE, figure), of(work, BOWLINE, figure))

    def beside_fastest(title: str, work: str, bound: float) -> Target:
        """Names the rivals that have samples, since the figure says nothing of the others."""
        times = {rival: time for rival in RIVALS if (time := of(work, rival))}
        ranking = ", ".join(sorted(times, key=times.__getitem__)) or "none"
        measure = f"The fastest rival's time over bowline's (fastest first: {ranking})"
        return Target(title, measure, ratio(min(times.values(), default=None), of(work)), "at least", bound)

    def beside_unchanged(command: str) -> Target:
        figure = ratio(of(f"changed {command}"), of("changed none"))
        return Target(f"{many}, one changed, `{command}`", "Time over an unchanged apply's", figure, "at most", 1.5)

    workload = results.workload
    pairs = template_pairs(results)
    summed = ratio(sum(helm.wall for _, helm, _ in pairs), sum(own.wall for _, _, own in pairs))
    lowest = min((helm.wall / own.wall for _, helm, own in pairs[:SLOWEST_COUNTED]), default=None)
    path = critical_path(generate(workload.releases, workload.seed))
    peak = max(filter(None, (of(work, figure="megabytes") for work in ("large install", "large again"))), default=None)
    round_trips = ratio(of("latency again"), workload.round_trip_ms / 1000)

    rendering = f"`template`, {len(pairs)} cases"
    some, many = f"{workload.releases:,} releases", f"{workload.large_releases:,} releases"
    far = f"{some}, {workload.round_trip_ms} ms away, again"
    planning = f"`plan`, {workload.plan_releases:,} releases"
    project = f"A Helmfile project of {workload.releases:,}"
    fleet = f"{workload.large_releases * workload.clusters:,} releases over {workload.clusters} clusters, again"
    large_values = f"`template`, {workload.values_megabytes} MB of values"
    faster = "Helmfile's time over bowline's"
    return [
        Target(rendering, "Helm's time over bowline's, summed", summed, "at least", 10),
        Target(rendering, "The lowest such ratio of Helm's ten slowest", lowest, "at least", 4),
        Target(
            f"{some}, install",
            f"Time over the critical path of {path} s",
            ratio(of("generated install"), path),
            "at most",
            1.2,
        ),
        Target(
            f"{some}, install",
            "Helmfile's CPU over bowline's",
            beside_helmfile("generated install", "cpu"),
            "at least",
            30,
        ),
        beside_fastest(f"{some}, again", "generated again", 40),
        Target(f"{some}, again", "API requests", of("generated again", figure="requests"), "under", 50, ""),
        Target(f"{project}, `template`", faster, beside_helmfile("project template"), "at least", 30),
        Target(f"{project}, `apply` again", faster, beside_helmfile("project again"), "at least", 100),
        beside_fastest("Platform, install", "platform install", 2.5),
        beside_fastest("Platform, again", "platform again", 60),
        Target(
            f"{many}, install",
            "Time over a bare API client's",
            ratio(of("large install"), of("large install", BARE_CLIENT)),
            "at most",
            1.3,
        ),
        Target(
            f"{many}, again",
            f"Time over that of {some}",
            ratio(of("large again"), of("generated again")),
            "at most",
            12,
        ),
        Target(many, "Peak memory", peak, "under", 300, " MB"),
        beside_unchanged("diff"),
        beside_unchanged("apply"),
        Target(fleet, f"Time over that of {many}", ratio(of("fleet again"), of("large again")), "at most", 6),
        Target(fleet, "Peak memory", of("fleet again", figure="megabytes"), "under", 400, " MB"),
        Target(
            f"Prune {workload.pruned_releases:,} releases",
            "API requests",
            of("prune", figure="requests"),
            "under",
            1000,
            "",
        ),
        Target(large_values, "Peak memory", of("values", figure="megabytes"), "under", 200, " MB"),
        Target(
            "A cold build",
            "CPU time over the baseline's",
            ratio(of("build", figure="cpu"), of("build baseline", figure="cpu")),
            "under",
            0.5,
        ),
        Target("The stripped binary", "Size", results.binary_megabytes, "under", 30, " MB"),
        Target(far, "Whole time, in round trips", round_trips, "under", 30, ""),
        Target(
            planning,
            f"Time over that of {workload.plan_releases // 10:,}",
            ratio(of("plan large"), of("plan small")),
            "at most",
            12,
        ),
        Target(
            f"`plan`, one `forEach` of {workload.plan_releases:,}",
            f"Time over that of {workload.plan_releases // 10:,}",
            ratio(of("tenants large"), of("tenants small")),
            "at most",
            12,
        ),
    ]
