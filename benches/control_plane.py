"""A fresh sandbox, and a user of it whose requests are counted."""

import json
import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from api import Api
from measure import Failure, output_of

COUNTED_USER = "system:serviceaccount:kube-system:default"
"""The API server counts requests by user for only a few names. This is one, and no controller has it."""

SETTLE_SECONDS = 60


class ControlPlane:
    def __init__(self, admin_kubeconfig: Path, folder: Path) -> None:
        self.api = Api(admin_kubeconfig)
        self.config = json.loads(admin_kubeconfig.read_text())
        self.folder = folder
        self.settle()
        rbac = "rbac.authorization.k8s.io"
        binding = {
            "metadata": {"name": "bench"},
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"apiGroup": rbac, "kind": "User", "name": COUNTED_USER}],
        }
        self.api.create(f"/apis/{rbac}/v1/clusterrolebindings", binding)
        account = "/api/v1/namespaces/kube-system/serviceaccounts/default"
        issued = self.api.create(f"{account}/token", {"spec": {"expirationSeconds": 24 * 3600}})
        self.config["users"][0]["user"] = {"token": issued["status"]["token"]}

    def kubeconfig(self, port: int | None = None) -> Path:
        """The counted user's, which reaches the server directly or through a proxy on `port`."""
        port = port or self.api.port
        self.config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{port}"
        file = self.folder / f"kubeconfig-{port}"
        file.touch(0o600)
        file.write_text(json.dumps(self.config))
        return file

    def requests(self) -> int:
        """How many the counted user has made so far. A watch is one."""
        counts = dict(
            re.findall(r'^authenticated_user_requests\{username="(.*)"\} (.+)$', self.api.text("/metrics"), re.M)
        )
        return int(float(counts.get(COUNTED_USER, 0)))

    def deployed_revisions(self) -> list[int]:
        """The current revision of each Helm release."""
        records = self.api.list_metadata("/api/v1/secrets?labelSelector=owner%3Dhelm,status%3Ddeployed")
        return [int(record["metadata"]["labels"]["version"]) for record in records["items"] or []]

    def settle(self) -> None:
        """Waits until the controllers have stopped writing, so that one run does not pay for the last."""
        deadline = time.monotonic() + SETTLE_SECONDS
        last = None
        while last != (last := self.api.list_metadata("/api/v1/namespaces?limit=1")["metadata"]["resourceVersion"]):
            if time.monotonic() > deadline:
                raise Failure(f"the control plane is still busy after {SETTLE_SECONDS} s")
            time.sleep(0.3)


@contextmanager
def fresh_control_plane(bowline: Path) -> Iterator[ControlPlane]:
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        variables = {**os.environ, "BOWLINE_SANDBOX_DIR": f"{folder}/sandboxes"}
        try:
            yield ControlPlane(Path(output_of([bowline, "sandbox", "up"], variables)), Path(folder))
        finally:
            output_of([bowline, "sandbox", "down"], variables)
