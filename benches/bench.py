"""The programs under test, and one measured run of each."""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from control_plane import ControlPlane
from measure import HERE, Command, Failure, Sample, measure, output_of
from results import Results
from stacks import Stack, check_out

BOWLINE, HELM, HELMFILE, BARE_CLIENT = "bowline", "helm", "helmfile", "bare client"
HELMFILE_APPLY, TORQUE, HELMWAVE = "helmfile apply", "torque", "helmwave"
VERSION_ARGUMENTS = {
    BOWLINE: ["--version"],
    HELM: ["version", "--short"],
    HELMFILE: ["--version"],
    TORQUE: ["version", "--short"],
    HELMWAVE: ["--version"],
}

Preparation = Callable[[Path, Path], None]
"""Changes a checkout, given its folder and the home folder."""


@dataclass(frozen=True)
class Tool:
    name: str
    """The program, then any flags that set this run apart."""
    command: Command
    prepare: Preparation | None = None
    keeps_checkout: bool = False
    """Whether it runs again where it installed, since it has a cache there."""


@contextmanager
def fresh_checkout(stack: Stack, prepare: Preparation | None = None) -> Iterator[tuple[Path, Path]]:
    """The stack's files and an empty home folder, as a CI job has them."""
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        check_out(stack, Path(scratch, "stack"))
        if prepare:
            prepare(Path(scratch, "stack"), Path(scratch, "home"))
        yield Path(scratch, "stack"), Path(scratch, "home")


@dataclass
class Bench:
    results: Results
    programs: dict[str, str]
    helm_diff_folder: Path | None
    corpus: Path
    rounds: int
    repeats: int
    with_peers: bool
    helmfile_concurrency: list[int]
    large_concurrency: int
    baseline: Path | None

    def program(self, name: str) -> Path:
        found = shutil.which(self.programs[name])
        if not found:
            raise Failure(f"cannot find `{self.programs[name]}`; give its path with --{name}")
        self.results.notes[name] = output_of([found, *VERSION_ARGUMENTS[name]])
        return Path(found).absolute()

    def helm_diff(self) -> Path:
        if not self.helm_diff_folder:
            raise Failure("`helmfile apply` needs the helm-diff plugin; give its folder with --helm-diff")
        self.results.notes["helm-diff"] = output_of([self.helm_diff_folder / "bin/diff", "version"])
        return self.helm_diff_folder.resolve()

    def bowline(self, *flags: str) -> Tool:
        return Tool(BOWLINE, [self.program(BOWLINE), "apply", *flags])

    def helmfiles(self) -> list[Tool]:
        if not self.with_peers:
            return []
        # No chart here has dependencies to fetch, so Helmfile is spared looking.
        sync: Command = [self.program(HELMFILE), "--helm-binary", self.program(HELM), "sync", "--skip-deps"]
        flags = [f"--concurrency={limit}" for limit in self.helmfile_concurrency]
        return [Tool(f"{HELMFILE} {flag}", [*sync, flag]) for flag in flags]

    def bare_client(self, stack: Stack, scratch: Path) -> Tool:
        manifests, needs = scratch / "manifests.yaml", scratch / "needs.json"
        with fresh_checkout(stack) as (folder, home):
            manifests.write_bytes(measure([self.program(BOWLINE), "template"], folder, home)[1])
        needs.write_text(json.dumps({release.name: release.needs for release in stack}))
        return Tool(BARE_CLIENT, [sys.executable, HERE / "bare_client.py", manifests, needs])

    def record(self, work: str, tool: str, sample: Sample) -> None:
        self.results.add(work, tool, sample)
        self.results.save()
        print(f"{work}: {tool}: {sample.wall:.2f} s", file=sys.stderr)


def deploy(
    tool: Tool, stack: Stack, plane: ControlPlane, port: int | None = None, prepare: Preparation | None = None
) -> Sample:
    """Runs the tool from a fresh checkout, and checks that it did the work."""
    with fresh_checkout(stack, prepare or tool.prepare) as (folder, home):
        sample, _ = measure_against([plane], tool, folder, home, port)
    check_deployed(tool, stack, plane)
    return sample


def measure_against(
    planes: list[ControlPlane], tool: Tool, folder: Path, home: Path, port: int | None = None
) -> tuple[Sample, bytes]:
    """Runs the tool once the clusters are at rest, and counts its requests to them all. KUBECONFIG is the first's."""
    for plane in planes:
        plane.settle()
    before = sum(plane.requests() for plane in planes)
    sample, output = measure(tool.command, folder, home, planes[0].kubeconfig(port))
    requests = sum(plane.requests() for plane in planes) - before
    if requests == 0:
        raise Failure(f"the API server counted no request of {tool.name}")
    return replace(sample, requests=requests), output


def check_deployed(tool: Tool, stack: Stack, plane: ControlPlane, upgrades: int = 0) -> None:
    """Fails unless the cluster has the stack's releases, and bowline has made just that many upgrades."""
    revisions = plane.deployed_revisions()
    if tool.name != BARE_CLIENT and len(revisions) != len(stack):
        raise Failure(f"{tool.name} left {len(revisions)} of {len(stack)} releases deployed")
    if tool.name == BOWLINE and sum(revisions) != len(stack) + upgrades:
        raise Failure(f"bowline made {sum(revisions) - len(stack)} upgrades for {upgrades} changes")
