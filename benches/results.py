"""The samples taken so far, kept in a file so that cases can be run one at a time."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from measure import Failure, Sample, median


@dataclass(frozen=True)
class Workload:
    """All that must be the same for two runs' samples to be compared."""

    seed: int
    releases: int
    large_releases: int
    plan_releases: int
    template_cases: int | None
    platform_releases: list[str] | None
    round_trip_ms: int
    clusters: int
    pruned_releases: int
    values_megabytes: int


class Results:
    def __init__(self, file: Path | None, workload: Workload) -> None:
        self.file = file
        self.workload = workload
        self.notes: dict[str, str] = {}
        self.samples: dict[str, dict[str, list[Sample]]] = {}
        """By work, then by tool."""
        self.binary_megabytes: float | None = None
        self.renewed: set[tuple[str, str]] = set()
        if file and file.exists():
            stored = json.loads(file.read_text())
            if stored["workload"] != asdict(workload):
                raise Failure(f"{file} is of another workload; name a new file, or repeat these: {stored['workload']}")
            self.notes = stored["notes"]
            self.binary_megabytes = stored["binary_megabytes"]
            for work, tools in stored["samples"].items():
                self.samples[work] = {tool: [Sample(**one) for one in samples] for tool, samples in tools.items()}

    def add(self, work: str, tool: str, sample: Sample) -> None:
        """The first sample of a run drops those that an earlier run took of the same work and tool."""
        tools = self.samples.setdefault(work, {})
        if (work, tool) not in self.renewed:
            self.renewed.add((work, tool))
            tools[tool] = []
        tools[tool].append(sample)

    def best(self, work: str, tool: str) -> Sample | None:
        """The medians; of the fastest setting, if the tool ran with several."""
        settings = self.samples.get(work, {}).items()
        medians = [median(samples) for name, samples in settings if name.partition(" --")[0] == tool]
        return min(medians, key=lambda sample: sample.wall, default=None)

    def as_json(self) -> dict[str, object]:
        samples = {
            work: {tool: [asdict(one) for one in samples] for tool, samples in tools.items()}
            for work, tools in self.samples.items()
        }
        return {
            "workload": asdict(self.workload),
            "notes": self.notes,
            "samples": samples,
            "binary_megabytes": self.binary_megabytes,
        }

    def save(self) -> None:
        if self.file:
            draft = self.file.with_name(self.file.name + ".draft")
            draft.write_text(json.dumps(self.as_json()))
            draft.replace(self.file)
