"""The results as Markdown or JSON."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from measure import Sample, median
from results import Results
from targets import SLOWEST_COUNTED, Target, targets, template_pairs


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in [head, *rows]]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]]) if lines[1:] else ""


def number(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"


def target_row(target: Target) -> list[str]:
    figure = "not measured" if target.figure is None else number(target.figure) + target.unit
    verdict = {None: "", True: "yes", False: "**no**"}[target.holds]
    return [target.work, target.measure, figure, f"{target.relation} {target.bound}{target.unit}", verdict]


def median_row(work: str, tool: str, samples: list[Sample]) -> list[str]:
    middle = median(samples)
    costs = [f"{number(middle.wall)} s", f"{number(middle.cpu)} s", f"{middle.megabytes:,.0f} MB"]
    return [work, tool, str(len(samples)), *costs, f"{middle.requests:,.0f}"]


def template_row(case: str, helm: list[Sample], bowline: list[Sample]) -> list[str]:
    def costs(samples: list[Sample]) -> str:
        wall, cpu = sum(one.wall for one in samples), sum(one.cpu for one in samples)
        return f"{wall * 1000:,.0f} ms, {cpu * 1000:,.0f} ms, {max(one.megabytes for one in samples):,.0f} MB"

    ratio = sum(one.wall for one in helm) / sum(one.wall for one in bowline)
    return [case, costs(helm), costs(bowline), f"{number(ratio)}x"]


def markdown(results: Results) -> str:
    medians = [
        median_row(work, tool, samples)
        for work, tools in results.samples.items()
        for tool, samples in tools.items()
        if not work.startswith("template ")
    ]
    pairs = template_pairs(results)
    rendering = [template_row(f"`{work}`", [helm], [own]) for work, helm, own in pairs[:SLOWEST_COUNTED]]
    if pairs:
        total = template_row(f"All {len(pairs)} cases", [pair[1] for pair in pairs], [pair[2] for pair in pairs])
        rendering.insert(0, total)
    parts = [
        table(["Work", "Measure", "Result", "Target", "Holds"], map(target_row, targets(results))),
        table(["Work", "Tool", "Runs", "Wall time", "CPU", "Peak memory", "API requests"], medians),
        table(["Case", "Helm: wall, CPU, memory", "bowline: wall, CPU, memory", "Ratio"], rendering),
        "\n".join(f"- {name}: {note}" for name, note in results.notes.items()),
    ]
    return "\n\n".join(filter(None, parts))


def as_json(results: Results) -> str:
    judged = [{**asdict(target), "holds": target.holds} for target in targets(results)]
    return json.dumps({"targets": judged, **results.as_json()}, indent=2)
