"""As much of the Hugging Face hub as downloads and backups use, on a loopback port."""

import base64
import hashlib
import json
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote, urlparse

from huggingface_hub import constants

HANG_UP = "hang up"  # as a refusal: no answer comes
_LARGE = (".safetensors", ".tar")


@contextmanager
def serving(monkeypatch, cache):
    """A new hub, to which huggingface_hub sends everything, retrying without a pause."""
    with MockHub() as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        downloads = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", downloads)
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", hub.url)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)  # which keeps its endpoint
        sleepless = SimpleNamespace(**vars(time) | {"sleep": lambda _: None})
        monkeypatch.setattr("huggingface_hub.utils._http.time", sleepless)
        monkeypatch.setenv("HF_TOKEN", "made-up")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield hub
        hub.shutdown()


def sha256(content):
    return hashlib.sha256(content).hexdigest()


class MockHub(ThreadingHTTPServer):
    """One repository, which exists once `private` is set. Commits wait for `gate`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.private = None
        self.files = {}
        self.tags = {}  # the files of each
        self.stored = {}  # the first name of each large file that takes storage, by its SHA-256
        self.commits = []
        self.requests = []
        self.gate = threading.Event()
        self.gate.set()
        self.refuse(None)

    @property
    def sha(self):
        return f"{len(self.commits):040x}"

    def refuse(self, status, requests="", message="refused"):
        """Answer so to each request whose method and path match the pattern `requests`."""
        self.refusal, self.refused_requests, self.refusal_message = status, requests, message

    def put(self, name, content):
        self.files[name] = content
        if name.endswith(_LARGE):
            self.stored.setdefault(sha256(content), name)

    def publish(self, folder):
        self.private = False
        for path in filter(lambda path: path.is_file(), folder.rglob("*")):
            self.put(path.relative_to(folder).as_posix(), path.read_bytes())


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _reply(self, body, status=200, headers=()):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def _serve(self):
        hub = self.server
        path = urlparse(self.path).path
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.requests.append(f"{self.command} {path}")
        if hub.refusal and re.search(hub.refused_requests, f"{self.command} {path}"):
            if hub.refusal == HANG_UP:
                return None
            return self._reply({"error": hub.refusal_message}, hub.refusal)
        if path == "/api/repos/create":
            request = json.loads(body)
            if hub.private is None:
                hub.private = bool(request.get("private")) or request.get("visibility") == "private"
            return self._reply({"url": f"{hub.url}/{request['organization']}/{request['name']}"})
        if hub.private is None:
            return self._reply({}, 404, {"X-Error-Code": "RepoNotFound"})
        if path.startswith("/api/"):
            return self._reply(self._api(path, body))
        content = hub.files.get(unquote(re.sub(r".*?/resolve/[^/]+/", "", path, count=1)))
        if content is None:
            return self._reply({}, 404, {"X-Error-Code": "EntryNotFound"})
        tag = f'"{hashlib.sha1(content).hexdigest()}"'
        return self._reply(content, headers={"ETag": tag, "X-Repo-Commit": hub.sha})

    def _api(self, path, body):
        hub = self.server
        if "/preupload/" in path:
            mode = {"uploadMode": "regular", "shouldIgnore": False}
            return {"files": [{"path": file["path"], **mode} for file in json.loads(body)["files"]]}
        if "/commit/" in path:
            return self._commit(list(map(json.loads, body.splitlines())))
        if "/tree/" in path:
            names = hub.files if "/datasets/" in path else []
            return [{"type": "file", "path": name, "size": 1, "oid": ""} for name in names]
        if path.endswith("/refs"):
            main = {"name": "main", "ref": "refs/heads/main", "targetCommit": hub.sha}
            tags = [{"name": tag, "ref": tag, "targetCommit": tag} for tag in hub.tags]
            return {"branches": [main], "tags": tags, "converts": [], "pullRequests": []}
        if path.endswith("/lfs-files"):
            rest = {"oid": "", "pushedAt": "2025-01-01T00:00:00.000Z", "size": 1}
            return [{"fileOid": sha, "filename": name, **rest} for sha, name in hub.stored.items()]
        if path.endswith("/lfs-files/batch"):
            for sha in json.loads(body)["deletions"]["sha"]:
                del hub.stored[sha]
            return {}
        files = hub.tags.get(path.partition("/revision/")[2], hub.files)
        siblings = [_listed(name, content) for name, content in files.items()]
        return {"id": "ann/voices", "sha": hub.sha, "private": hub.private, "siblings": siblings}

    def _commit(self, operations):
        hub = self.server
        hub.gate.wait(120)
        for operation in operations:
            key, value = operation["key"], operation["value"]
            if key == "file":
                hub.put(value["path"], base64.b64decode(value["content"]))
            elif key == "deletedFile":
                del hub.files[value["path"]]
        hub.commits.append(operations[0]["value"]["summary"])
        return {"commitUrl": f"{hub.url}/ann/voices/commit/{hub.sha}", "commitOid": hub.sha}

    do_GET = do_HEAD = do_POST = _serve


def _listed(name, content):
    large = {"size": len(content), "sha256": sha256(content), "pointerSize": 130}
    return {"rfilename": name, "lfs": large if name.endswith(_LARGE) else None}
