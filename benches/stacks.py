"""The stacks to deploy, each written for bowline and for Helmfile."""

import json
import random
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from measure import HERE, Failure

NAMESPACE = "bench"
LAYERS = 5
START_DELAYS = {0: 8, 1: 6, 2: 3, 3: 1, 4: 1, 5: 1}
"""Seconds, and how often each is drawn: most services start quickly."""


@dataclass
class Release:
    name: str
    namespace: str
    chart: Path
    needs: list[str] = field(default_factory=list)
    values: dict[str, str] = field(default_factory=dict)
    start_delay: int = 0


Stack = list[Release]


def generate(size: int, seed: int) -> Stack:
    """Layers of equal width, in which each release needs one or two of the layer above."""
    chance = random.Random(seed)
    stack: Stack = []
    above: list[str] = []
    for layer in range(LAYERS):
        names = [f"app-{number}" for number in range(size * layer // LAYERS, size * (layer + 1) // LAYERS)]
        for name in names:
            needs = chance.sample(above, min(chance.randint(1, 2), len(above)))
            [delay] = chance.choices(list(START_DELAYS), list(START_DELAYS.values()))
            stack.append(Release(name, NAMESPACE, HERE / "chart", needs, {"startDelay": f"{delay}s"}, delay))
        above = names
    return stack


def critical_path(stack: Stack) -> int:
    """The seconds that the slowest chain of a generated stack spends starting."""
    ready_at: dict[str, int] = {}
    for release in stack:
        ready_at[release.name] = release.start_delay + max((ready_at[need] for need in release.needs), default=0)
    return max(ready_at.values())


def read_platform(folder: Path) -> Stack:
    """Reads the few forms that the corpus's platform uses, and refuses any other rather than drop it."""
    file = folder / "stack.yaml"
    stack: Stack = []
    for line in file.read_text().partition("\nreleases:\n")[2].splitlines():
        key, _, value = line.strip().partition(": ")
        if key == "- name":
            stack.append(Release(value, "default", folder))
        elif key == "namespace":
            stack[-1].namespace = value
        elif key == "chart":
            stack[-1].chart = (folder / value).resolve()
        elif key == "needs" and re.fullmatch(r"\[[\w, -]+\]", value):
            stack[-1].needs = re.findall(r"[\w-]+", value)
        elif key == "set" and (pair := re.fullmatch(r'\{([\w.]+): "(\w*)"\}', value)):
            stack[-1].values = {pair[1]: pair[2]}
        elif key and not key.startswith("#"):
            raise Failure(f"{file}: cannot convert `{line.strip()}` for Helmfile")
    if not stack:
        raise Failure(f"{file} has no releases")
    return stack


def narrow(stack: Stack, names: list[str]) -> Stack:
    """The releases of those names, and all that they need."""
    needs = {release.name: release.needs for release in stack}
    kept = list(names)
    for name in kept:
        if name not in needs:
            raise Failure(f"there is no release `{name}`; there are {', '.join(needs)}")
        kept.extend(need for need in needs[name] if need not in kept)
    return [release for release in stack if release.name in kept]


def check_out(stack: Stack, folder: Path) -> None:
    """Writes the charts, a stack.yaml and the same as a helmfile.yaml."""
    (folder / "charts").mkdir(parents=True)
    for chart in {release.chart for release in stack}:
        (shutil.copytree if chart.is_dir() else shutil.copy)(chart, folder / "charts" / chart.name)
    ids = {release.name: f"{release.namespace}/{release.name}" for release in stack}
    # No operator runs, so a wait for a first status would only measure its own timer.
    defaults = "defaults: {apply: {createNamespace: true, timeout: 10m, statusGrace: 0s}}"
    for_bowline = ["name: bench", defaults, "releases:"]
    for_helmfile = ["helmDefaults: {createNamespace: true, wait: true, timeout: 600}", "releases:"]
    for release in stack:
        shared = [
            f"  - name: {release.name}",
            f"    namespace: {release.namespace}",
            f"    chart: ./charts/{release.chart.name}",
            f"    needs: {json.dumps([ids[need] for need in release.needs])}",
        ]
        pairs = [{"name": name, "value": value} for name, value in release.values.items()]
        for_bowline += [*shared, f"    set: {json.dumps(release.values)}"]
        for_helmfile += [*shared, f"    set: {json.dumps(pairs)}"]
    (folder / "stack.yaml").write_text("\n".join(for_bowline) + "\n")
    (folder / "helmfile.yaml").write_text("\n".join(for_helmfile) + "\n")


def add_templates(folder: Path) -> None:
    """Turns the helmfile.yaml of a generated stack into a project with an environment and templated values."""
    values = [
        "host: {{ .Release.Name }}.{{ .Values.domain }}",
        "labels: {{- .Values.labels | toYaml | nindent 2 }}",
        'replicas: {{ .Values | get (printf "replicas.%s" .Release.Name) 1 }}',
    ]
    (folder / "values.yaml.gotmpl").write_text("\n".join(values) + "\n")
    (folder / "prod.yaml").write_text("domain: example.com\nlabels: {team: shop, tier: prod}\nreplicas: {app-0: 2}\n")
    head = "environments: {prod: {values: [prod.yaml]}}\n---\ntemplates: {app: {values: [values.yaml.gotmpl]}}\n"
    releases = (folder / "helmfile.yaml").read_text().replace("    needs:", "    inherit: [{template: app}]\n    needs:")
    (folder / "helmfile.yaml.gotmpl").write_text(head + releases)
    for plain in ("helmfile.yaml", "stack.yaml"):
        (folder / plain).unlink()


def add_tenants(count: int, folder: Path) -> None:
    """Adds one `forEach` over a variable to a generated stack that is checked out."""
    (folder / "tenants.yaml").write_text("tenants:\n" + "".join(f"  - t{number}\n" for number in range(count)))
    lines = [
        "  - name: tenant-${each}",
        "    forEach: ${vars.tenants}",
        "    namespace: ${each}",
        "    chart: ./charts/chart",
        "    needs: [app-0]",
        "    inputs: {startDelay: '${vars.delay}', host: '${each}.example.com'}",
        "vars: {delay: 0s}",
        "varFiles: [tenants.yaml]",
    ]
    with open(folder / "stack.yaml", "a") as file:
        file.write("\n".join(lines) + "\n")


def spread(kubeconfigs: list[Path], folder: Path) -> None:
    """Gives each of several clusters all the releases of a stack that is checked out."""
    head, _, releases = (folder / "stack.yaml").read_text().partition("releases:\n")
    clusters = [{"name": f"cluster-{number}", "kubeconfig": str(file)} for number, file in enumerate(kubeconfigs)]
    copies = [releases.replace("    needs:", f"    cluster: {json.dumps(one)}\n    needs:") for one in clusters]
    (folder / "stack.yaml").write_text(head + "releases:\n" + "".join(copies))


def add_large_values(megabytes: int, folder: Path) -> None:
    """Gives the last release of a stack that is checked out a values file of many small mappings."""
    with open(folder / "large.yaml", "w") as file:
        number = 0
        while file.tell() < megabytes * 1_000_000:
            file.write(f"route-{number}:\n  host: host-{number}.example.com\n  port: 8080\n  tags: [web, public]\n")
            number += 1
    with open(folder / "stack.yaml", "a") as file:
        file.write("    values: [large.yaml]\n")
