"""As much of the Hugging Face hub as a backup uses, on a loopback port."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse


class MockHub(ThreadingHTTPServer):
    """One repository. `refusal` is a status for every request; commits wait for `gate`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.private = self.refusal = None
        self.files = {}
        self.commits = []
        self.gate = threading.Event()
        self.gate.set()

    @property
    def sha(self):
        return f"{len(self.commits):040x}"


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
        path = unquote(urlparse(self.path).path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if hub.refusal:
            return self._reply({"error": "refused"}, hub.refusal)
        if path == "/api/repos/create":
            request = json.loads(body)
            if hub.private is None:
                hub.private = bool(request.get("private")) or request.get("visibility") == "private"
            return self._reply({"url": f"{hub.url}/{request['organization']}/{request['name']}"})
        if hub.private is None:
            return self._reply({}, 404, {"X-Error-Code": "RepoNotFound"})
        if "/preupload/" in path:
            files = json.loads(body)["files"]
            mode = {"uploadMode": "regular", "shouldIgnore": False}
            return self._reply({"files": [{"path": file["path"], **mode} for file in files]})
        if "/commit/" in path:
            return self._commit(list(map(json.loads, body.splitlines())))
        if path.startswith("/api/models/"):
            siblings = [{"rfilename": name} for name in hub.files]
            info = {"id": "ann/voices", "sha": hub.sha, "private": hub.private}
            return self._reply(info | {"siblings": siblings})
        content = hub.files.get(re.sub(r".*?/resolve/\w+/", "", path))
        if content is None:
            return self._reply({}, 404, {"X-Error-Code": "EntryNotFound"})
        tag = f'"{hashlib.sha1(content).hexdigest()}"'
        return self._reply(content, headers={"ETag": tag, "X-Repo-Commit": hub.sha})

    def _commit(self, operations):
        hub = self.server
        hub.gate.wait(120)
        for operation in operations:
            key, value = operation["key"], operation["value"]
            if key == "file":
                hub.files[value["path"]] = base64.b64decode(value["content"])
            elif key == "deletedFile":
                del hub.files[value["path"]]
        hub.commits.append(operations[0]["value"]["summary"])
        self._reply({"commitUrl": f"{hub.url}/ann/voices/commit/{hub.sha}", "commitOid": hub.sha})

    do_GET = do_HEAD = do_POST = _serve
