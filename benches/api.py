"""Requests to a sandbox's API server."""

import base64
import http.client
import json
import ssl
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from measure import Failure

TIMEOUT_SECONDS = 600


class Api:
    def __init__(self, kubeconfig: Path) -> None:
        # A sandbox writes its kubeconfig as JSON, with one cluster and one user.
        config = json.loads(kubeconfig.read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self.port = urlsplit(cluster["server"]).port or 443
        self.tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
        # Strict checking asks for extensions that the sandbox's certificates need not have.
        self.tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self.credentials = {"Authorization": f"Bearer {user['token']}"} if "token" in user else {}
        if not self.credentials:
            with tempfile.NamedTemporaryFile(buffering=0) as identity:
                identity.write(base64.b64decode(user["client-certificate-data"]))
                identity.write(base64.b64decode(user["client-key-data"]))
                self.tls.load_cert_chain(identity.name)

    def connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection("127.0.0.1", self.port, context=self.tls, timeout=TIMEOUT_SECONDS)

    def send(
        self, connection: http.client.HTTPSConnection, path: str, body: str | None = None, accept: str = "*/*"
    ) -> http.client.HTTPResponse:
        """A GET, or the POST of a body of YAML or JSON."""
        headers = {**self.credentials, "Accept": accept, "Content-Type": "application/yaml"}
        connection.request("GET" if body is None else "POST", path, body and body.encode(), headers)
        response = connection.getresponse()
        if response.status >= 300:
            raise Failure(f"{path} answered {response.status}: {response.read().decode()}")
        return response

    def text(self, path: str, body: str | None = None, accept: str = "*/*") -> str:
        connection = self.connect()
        try:
            return self.send(connection, path, body, accept).read().decode()
        finally:
            connection.close()

    def create(self, path: str, body: dict[str, Any]) -> Any:
        return json.loads(self.text(path, json.dumps(body)))

    def list_metadata(self, path: str) -> Any:
        return json.loads(self.text(path, accept="application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"))
