"""The other tools that deploy a stack, each with the flags that let it skip an unchanged release."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from bench import HELM, HELMFILE, HELMFILE_APPLY, HELMWAVE, TORQUE, Bench, Tool
from measure import Command
from stacks import Release, Stack

RIVALS = (HELMFILE, HELMFILE_APPLY, TORQUE, HELMWAVE)


def rivals(bench: Bench, stack: Stack) -> list[Tool]:
    """`helmfile sync`, and each other one whose path was given."""
    if not bench.with_peers:
        return []
    tools = bench.helmfiles()
    if bench.helm_diff_folder:
        apply: Command = [bench.program(HELMFILE), "--helm-binary", bench.program(HELM), "apply", "--skip-deps"]
        # A release cannot be compared before another has brought its CRDs.
        apply = [*apply, "--skip-diff-on-install"]
        prepare = partial(link_helm_diff, bench.helm_diff())
        flags = [f"--concurrency={limit}" for limit in bench.helmfile_concurrency]
        tools += [Tool(f"{HELMFILE_APPLY} {flag}", [*apply, flag], prepare) for flag in flags]
    if bench.programs[TORQUE]:
        # By default it runs one release at a time, where the others have no limit.
        command: Command = [bench.program(TORQUE), "stack", "apply", "--yes", f"--concurrency={len(stack)}"]
        prepare = partial(write_for_torque, stack)
        tools.append(Tool(f"{TORQUE} --cache-apply", [*command, "--cache-apply"], prepare, keeps_checkout=True))
    if bench.programs[HELMWAVE]:
        # A width of 1 turns off its drawing of the graph, at which it fails for a large one.
        command = [bench.program(HELMWAVE), "up", "--build", "--skip-unchanged", "--graph-width=1"]
        tools.append(Tool(f"{HELMWAVE} --skip-unchanged", command, partial(write_for_helmwave, stack)))
    return tools


def link_helm_diff(plugin: Path, _folder: Path, home: Path) -> None:
    plugins = home / ".local/share/helm/plugins"
    plugins.mkdir(parents=True)
    (plugins / "diff").symlink_to(plugin)


def write_for_torque(stack: Stack, folder: Path, _home: Path) -> None:
    """Replaces bowline's stack.yaml, since torque needs a cluster's name and takes needs by name alone."""
    defaults = {"cluster": {"name": "bench"}, "apply": {"createNamespace": True, "wait": True, "timeout": "10m"}}
    releases = [
        {
            "name": release.name,
            "namespace": release.namespace,
            "chart": f"./charts/{release.chart.name}",
            "needs": release.needs,
            "set": release.values,
        }
        for release in stack
    ]
    file = {"apiVersion": "torque.dev/v1", "kind": "Stack", "name": "bench", "defaults": defaults}
    (folder / "stack.yaml").write_text(json.dumps({**file, "releases": releases}, indent=1))


def write_for_helmwave(stack: Stack, folder: Path, _home: Path) -> None:
    ids = {release.name: f"{release.name}@{release.namespace}" for release in stack}
    (folder / "values").mkdir()
    for release in stack:
        (folder / f"values/{release.name}.yaml").write_text(json.dumps(nested_values(release), indent=1))
    releases = [
        {
            "name": release.name,
            "namespace": release.namespace,
            "chart": {"name": f"./charts/{release.chart.name}", "skip_dependency_update": True},
            "depends_on": [ids[need] for need in release.needs],
            "values": [f"values/{release.name}.yaml"],
            "create_namespace": True,
            "wait": "watcher",
            "timeout": "10m",
        }
        for release in stack
    ]
    (folder / "helmwave.yml").write_text(json.dumps({"releases": releases}, indent=1))


def nested_values(release: Release) -> dict[str, Any]:
    """What `--set` makes of a release's pairs, for a tool that takes only files."""
    values: dict[str, Any] = {}
    for path, text in release.values.items():
        *parents, key = path.split(".")
        mapping = values
        for parent in parents:
            mapping = mapping.setdefault(parent, {})
        mapping[key] = {"true": True, "false": False}.get(text, int(text) if text.isdecimal() else text)
    return values
