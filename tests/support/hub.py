"""A stand-in for the Hugging Face Hub's file downloads, on loopback."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # By data set, then by commit, oldest first.
        self.commits = {}
        # The token that each gated data set asks for.
        self.tokens = {}
        # A status, and the headers that go with it, for every request.
        self.failing_with = None
        self.failure_headers = {}
        self.requests = []

    def publish(self, repo, files):
        commit = hashlib.sha1(repr((repo, files)).encode()).hexdigest()
        self.commits.setdefault(repo, {})[commit] = files
        return commit


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append(self.path)
        repo, _, rest = unquote(self.path)[1:].removeprefix("datasets/").partition("/resolve/")
        revision, _, name = rest.partition("/")
        if hub.failing_with:
            return self.reply(hub.failing_with, hub.failure_headers)
        if repo not in hub.commits:
            return self.reply(401, {"X-Error-Code": "RepoNotFound"})
        if repo in hub.tokens and self.headers["Authorization"] != f"Bearer {hub.tokens[repo]}":
            return self.reply(401, {"X-Error-Code": "GatedRepo"})
        commit = list(hub.commits[repo])[-1] if revision == "main" else revision
        if commit not in hub.commits[repo]:
            return self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        body = hub.commits[repo][commit].get(name)
        if body is None:
            return self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        return self.reply(
            200, {"X-Repo-Commit": commit, "ETag": hashlib.sha1(body).hexdigest()}, body
        )

    def do_HEAD(self):
        self.do_GET()

    def reply(self, status, headers=None, body=b""):
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
