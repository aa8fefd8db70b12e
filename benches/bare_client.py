"""Installs a generated stack with the least that any tool must do.

It creates objects that were rendered beforehand, in the order of the needs, and has one watch for readiness.
It reads nothing, checks nothing and records no release.
"""

import json
import os
import queue
import re
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from api import TIMEOUT_SECONDS, Api
from stacks import NAMESPACE

CONNECTIONS = 32
COLLECTIONS = {
    "ConfigMap": f"/api/v1/namespaces/{NAMESPACE}/configmaps",
    "Service": f"/api/v1/namespaces/{NAMESPACE}/services",
    "Deployment": f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments",
}


class Installer:
    def __init__(self, api: Api, manifests: str) -> None:
        self.api = api
        self.objects: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for document in manifests.split("---\n"):
            if head := re.search(r"^kind: (\w+)\nmetadata:\n  name: (\S+)", document, re.M):
                self.objects[head[2]].append((COLLECTIONS[head[1]], document))
        self.startable: queue.SimpleQueue[str] = queue.SimpleQueue()
        self.ready: queue.SimpleQueue[str | Exception] = queue.SimpleQueue()

    def install(self, needs: dict[str, list[str]]) -> None:
        self.api.create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
        for job in [self.watch, *[self.create] * CONNECTIONS]:
            threading.Thread(target=self.report_failure, args=[job], daemon=True).start()
        unmet = {name: set(needed) for name, needed in needs.items()}
        dependents = defaultdict(list)
        for name, needed in needs.items():
            for need in needed:
                dependents[need].append(name)
            if not needed:
                self.startable.put(name)
        while unmet:
            ready = self.ready.get(timeout=TIMEOUT_SECONDS)
            if isinstance(ready, Exception):
                raise ready
            unmet.pop(ready, None)
            for name in dependents.pop(ready, []):
                unmet[name].remove(ready)
                if not unmet[name]:
                    self.startable.put(name)

    def report_failure(self, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception as error:
            self.ready.put(error)

    def create(self) -> None:
        connection = self.api.connect()
        while True:
            for collection, document in self.objects[self.startable.get()]:
                self.api.send(connection, collection, document).read()

    def watch(self) -> None:
        # The server ends a watch that falls behind, and a new one starts with the present state.
        while True:
            for line in self.api.send(self.api.connect(), COLLECTIONS["Deployment"] + "?watch=1&resourceVersion=0"):
                if b'"availableReplicas":1' in line:
                    self.ready.put(json.loads(line)["object"]["metadata"]["name"])


if __name__ == "__main__":
    manifests, needs = (Path(file).read_text() for file in sys.argv[1:])
    Installer(Api(Path(os.environ["KUBECONFIG"])), manifests).install(json.loads(needs))
