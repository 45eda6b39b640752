"""Downloads and their failures, against a hub of our own on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import huggingface_hub
import pytest
from program import attempt, refusal, run, write_model

COMMIT = "0123456789abcdef0123456789abcdef01234567"
SNAPSHOT = Path("home/hub/models--owner--tiny/snapshots", COMMIT)
INSPECT = "inspect owner/tiny"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append((self.path, self.headers["Authorization"]))
        name = self.path.split("/", 5)[-1]
        body, headers = hub.files.get(name), {"X-Repo-Commit": hub.commit}
        if self.path == "/api/models/owner/tiny":
            body = json.dumps({"siblings": [{"rfilename": file} for file in hub.files]}).encode()
        status = 404 if body is None else 200
        if body is not None and name in hub.faults:
            status, changed = hub.faults[name]
            headers |= changed
        self.send_response(status)
        for key, value in ({"Content-Length": len(body or b"")} | headers).items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(body or b"")

    def log_message(self, *_):
        pass


@contextmanager
def serving(files):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.faults, server.requests, server.commit = files, {}, [], COMMIT
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def hub(monkeypatch):
    for variable in ("HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("HF_HOME", "home")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving({"model.onnx": write_model().SerializeToString()}) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url + "/")
        yield server


def test_a_second_run_asks_the_hub_nothing(hub):
    assert run(INSPECT)[:-1] == run("inspect model.onnx")[:-1]
    assert hub.requests[0] == ("/owner/tiny/resolve/main/config.json", None)
    assert hub.requests[1] == (f"/owner/tiny/resolve/{COMMIT}/model.onnx", None)
    hub.requests.clear()
    run(INSPECT)
    assert not hub.requests


def test_the_hubs_own_client_finds_what_was_fetched(hub):
    run(INSPECT)
    found = huggingface_hub.try_to_load_from_cache("owner/tiny", "model.onnx", "home/hub")
    assert Path(found).read_bytes() == hub.files["model.onnx"]


def test_offline_takes_the_cache_alone(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "True")
    assert "HF_HUB_OFFLINE is set" in refusal(INSPECT)
    SNAPSHOT.mkdir(parents=True)
    (SNAPSHOT / "net.onnx").symlink_to(Path("model.onnx").resolve())
    (SNAPSHOT.parents[1] / "refs").mkdir()
    (SNAPSHOT.parents[1] / "refs/main").write_text(COMMIT)
    run(INSPECT)
    assert not hub.requests


def test_a_file_of_another_name_is_found_and_then_needs_no_listing(hub):
    hub.files = {"net.onnx": hub.files["model.onnx"], "../../outside.onnx": b"", "README.md": b"#"}
    run(INSPECT)
    assert [file.name for file in SNAPSHOT.iterdir()] == ["net.onnx"]
    hub.requests.clear()
    run(INSPECT)
    assert not hub.requests


@pytest.mark.parametrize(
    ("status", "headers", "message"),
    [
        (200, {"Content-Length": 1 << 20}, "cannot be fetched"),
        (200, {"Content-Length": 1 << 40}, "larger than the limit"),
        (200, {"Content-Type": "text/html"}, "is a web page"),
        (503, {}, "the status is 503"),
        (401, {}, "set HF_TOKEN"),
        (302, {"Location": "file:///dev/zero"}, "cannot be fetched"),
    ],
)
def test_a_failed_download_leaves_nothing_and_the_next_works(hub, status, headers, message):
    hub.faults["model.onnx"] = (status, headers)
    assert message in refusal(INSPECT)
    assert not list(SNAPSHOT.glob("*"))
    hub.faults.clear()
    run(INSPECT)


def test_the_token_goes_to_the_hub_alone(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "secret")
    with serving(hub.files) as store:
        hub.faults["model.onnx"] = (302, {"Location": f"{store.url}/a/b/c/d/model.onnx"})
        done = attempt(INSPECT)
    assert done.returncode == 0 and "secret" not in done.stdout + done.stderr
    assert {token for _, token in hub.requests} == {"Bearer secret"}
    assert store.requests == [("/a/b/c/d/model.onnx", None)]


def test_a_commit_that_is_none_names_no_folder(hub):
    hub.commit = "../../../../elsewhere"
    run(INSPECT)
    assert [file.parent.name for file in Path().rglob("*/model.onnx")] == ["main"]


def test_a_path_is_never_sent_to_the_hub(hub):
    for name in ("owner/tiny.onnx", "./tiny", "a/b/c", "../tiny"):
        assert name in refusal(f"inspect {name}")
    assert not hub.requests
    hub.files.clear()
    assert "no repository on the hub" in refusal("inspect owner/other")
