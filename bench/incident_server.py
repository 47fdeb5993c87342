"""llama-server on loopback, behind a proxy that may spoil what the model writes."""

import json
import os
import socket
import subprocess
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

NAME = "served"
WINDOW = 8192
START_SECONDS = 600
# Takes a reply, and a number from 0 to 1 that its request fixes.
Spoil = Callable[[str, float], str]
# Rows that spoil one file's replies ask it the same seeded questions, so it answers them once.
_REPLIES: dict[tuple, httpx.Response] = {}


@contextmanager
def serving(file: Path, spoil: Spoil | None = None, options: tuple[str, ...] = ()) -> Iterator[str]:
    """Gives the URL, which ends in /v1."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = ["llama-server", "--model", file, "--alias", NAME, "--ctx-size", WINDOW]
    command += ["--parallel", 1, "--cache-type-k", "f32", "--cache-type-v", "f32", "-fa", "off"]
    command += ["--host", "127.0.0.1", "--port", port, *options]
    if threads := os.environ.get("OMP_NUM_THREADS"):
        command += ["--threads", threads]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        subprocess.Popen(list(map(str, command)), **quiet) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=None, trust_env=False) as server,
        ThreadingHTTPServer(("127.0.0.1", 0), _handler(server, (file, options), spoil)) as proxy,
    ):
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            _wait_until_ready(server, process)
            yield f"http://127.0.0.1:{proxy.server_port}/v1"
        finally:
            proxy.shutdown()
            process.kill()


def _wait_until_ready(server: httpx.Client, process: subprocess.Popen) -> None:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if server.get("/health").is_success:
                return
        time.sleep(0.2)
    raise RuntimeError("llama-server did not start.")


def _handler(
    server: httpx.Client, served: object, spoil: Spoil | None
) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {"Content-Type": "application/json"}
            key = (served, self.command, self.path, body)
            if (reply := _REPLIES.get(key)) is None:
                reply = server.request(self.command, self.path, content=body, headers=headers)
                _REPLIES[key] = reply
            content = reply.content
            if spoil and reply.is_success and self.path.endswith("/chat/completions"):
                content = _spoiled(json.loads(body), content, spoil)
            self.send_response(reply.status_code)
            self.send_header("Content-Type", reply.headers.get("Content-Type", "text/plain"))
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def do_GET(self) -> None:
            self.do_POST()

        def log_message(self, *_: object) -> None:
            pass

    return Handler


def _spoiled(request: dict, content: bytes, spoil: Spoil) -> bytes:
    draw = zlib.crc32(json.dumps(request["messages"]).encode()) / 2**32
    if not request.get("stream"):
        reply = json.loads(content)
        message = reply["choices"][0]["message"]
        message["content"] = spoil(message["content"] or "", draw)
        return json.dumps(reply).encode()
    lines = content.split(b"\n")
    events = [json.loads(line[5:]) for line in lines if line.startswith(b"data: {")]
    deltas = [choice["delta"] for event in events for choice in event.get("choices", ())]
    text = "".join(delta.pop("content", None) or "" for delta in deltas)
    deltas[0]["content"] = spoil(text, draw)
    return "".join(f"data: {each}\n\n" for each in [*map(json.dumps, events), "[DONE]"]).encode()
