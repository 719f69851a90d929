"""What the real spark-submit asks of Kubernetes, told by a recording API server on loopback. No pod is run."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from tests.deploy.harness import ROOT, SUBMIT, succeed

pytestmark = pytest.mark.slow
VERBS = {"GET": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
NO_OTHER_CLUSTER = {"KUBERNETES_AUTH_TRYKUBECONFIG": "false", "KUBERNETES_AUTH_TRYSERVICEACCOUNT": "false"}


@pytest.fixture
def server():
    class Api(BaseHTTPRequestHandler):
        def answer(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            prefix, _, rest = self.path.partition("?")[0].partition("/namespaces/kg/")
            group = prefix.split("/")[2] if prefix.startswith("/apis/") else ""
            server.requests.append((group, rest.split("/")[0], VERBS[self.command], body))
            if "metadata" in body:
                body["metadata"]["uid"] = "0"
            self.send_response(200 if body else 404)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


def test_a_submission_stays_within_the_role_and_asks_for_disk(server, tmp_path):
    properties = {"namespace": "kg", "container.image": "kglib:0.2.0", "submission.waitAppCompletion": "false"}
    options = [f"--conf=spark.kubernetes.{key}={value}" for key, value in properties.items()]
    master = f"--master=k8s://http://127.0.0.1:{server.server_port}"
    succeed(
        *SUBMIT, master, "--deploy-mode=cluster", *options, "--", "run", folder=tmp_path, variables=NO_OTHER_CLUSTER
    )

    manifests = yaml.safe_load_all((ROOT / "deploy/nightly-cronjob.yaml").read_text())
    rules = next(manifest["rules"] for manifest in manifests if manifest["kind"] == "Role")
    for group, resource, verb, _ in server.requests:
        allowed = [
            group in rule["apiGroups"] and resource in rule["resources"] and verb in rule["verbs"] for rule in rules
        ]
        assert any(allowed), (group, resource, verb)

    bodies = [body for *_, body in server.requests if body]
    driver = next(body for body in bodies if body["kind"] == "Pod")["spec"]["containers"][0]
    assert driver["image"] == "kglib:0.2.0"
    assert {"cpu", "memory", "ephemeral-storage"} <= set(driver["resources"]["requests"])
    (executor_template,) = (body["data"] for body in bodies if "podspec" in body["metadata"]["name"])
    assert "ephemeral-storage" in str(executor_template)
