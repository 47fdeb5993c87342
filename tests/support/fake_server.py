"""A small OpenAI-style server on loopback, whose answers and faults a test scripts.

    with FakeServer(write=lambda prompt: " Bonjour") as server:
        run("--endpoint", server.url, "--model", server.name)

Its attributes may be changed while it runs. A token is a word with the white space before it.
"""

import json
import math
import re
import threading
import zlib
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    """What to send in place of the model's answer. The body is JSON, or bytes as they are."""

    status: int = 200
    body: object = None
    headers: dict = field(default_factory=dict)


def refusal(status, message="scripted fault", retry_after="0"):
    """An error reply. By default a client that retries it does not wait."""
    headers = {} if retry_after is None else {"Retry-After": retry_after}
    return Reply(status, {"error": {"message": message}}, headers)


def event_stream(*events):
    """A surrogate escape in an event is sent as the byte that it stands for."""
    lines = [each if each == "[DONE]" else json.dumps(each, ensure_ascii=False) for each in events]
    content = "".join(f"data: {line}\n\n" for line in lines).encode(errors="surrogateescape")
    return Reply(body=content, headers={"Content-Type": "text/event-stream"})


TRIVIAL_CHAT = "Reply with the word OK."
# Closes the connection without a reply.
DROP = Reply(0)
NULL_CONTENT = Reply(
    body={"choices": [{"message": {"content": None}, "finish_reason": "stop"}]},
    headers={"Retry-After": "0"},
)


@dataclass
class Call:
    path: str
    body: dict
    headers: dict

    @property
    def prompt(self):
        """The prompt, or the chat's turns joined by blank lines."""
        turns = [message["content"] for message in self.body.get("messages", ())]
        return self.body.get("prompt", "\n\n".join(turns))


def words(text):
    return re.findall(r"\s*\S+|\s+", text)


def arbitrary_logprob(before, token):
    """Fixed, and dependent on all that comes before."""
    return -1 - zlib.crc32((before + token).encode()) % 1000 / 1000


def preferring(best):
    """A `logprob` under which the choice named by `best(prompt so far)` wins, if it names one."""

    def logprob(before, token):
        text = before + token
        wanted = words(f" {best(text) or ''}")
        on_track = any(text.endswith("".join(wanted[: n + 1])) for n in range(len(wanted)))
        return -0.01 if on_track else 5 * arbitrary_logprob(before, token)

    return logprob


@dataclass
class FakeServer:
    # The text that follows a prompt (see `Call.prompt`), before stops and the budget apply.
    write: object = lambda prompt: " ok"
    # A token's log-probability: `logprob(text before it, token)`.
    logprob: object = arbitrary_logprob
    # Multiplies the bits of the tokens of these texts: {"Bonjour": 1.05} makes that one 5% less
    # likely per byte, and a factor below 1 likelier. The empty text stands for every token.
    bits_times: dict = field(default_factory=dict)
    name: str = "fake"
    # Without it the server is one that ignores `echo`, and so gives no log-probabilities.
    echo: bool = True
    # Without it the model is a base model, which never ends its reply to a trivial chat.
    chats: bool = False
    # The pieces in which a chat's text is streamed. They need not add up to it.
    stream: object = words
    # In tokens. Longer requests are refused, as vLLM does.
    window: int = 1_000_000
    # The bearer key that requests must carry, if any.
    key: str | None = None
    # Sees each call first, and may return a `Reply` to send instead.
    intercept: object = lambda call: None
    # Replies for the next POST requests, one each.
    faults: deque = field(default_factory=deque)
    tokenize: object = words
    # More fields for the model's entry in /v1/models, or other values for them.
    listing: dict = field(default_factory=dict)
    calls: list = field(default_factory=list)

    def __enter__(self):
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.fake = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def reply(self, call):
        self.calls.append(call)
        if self.key and call.headers.get("Authorization") != f"Bearer {self.key}":
            return refusal(401, f"Incorrect key: {call.headers.get('Authorization')}")
        if call.body:
            with suppress(IndexError):
                return self.faults.popleft()
        reply = self.intercept(call) or self.answer(call)
        is_answer = isinstance(reply.body, dict) and reply.body.get("choices") and not reply.headers
        return self._streamed(call, reply.body) if call.body.get("stream") and is_answer else reply

    def _streamed(self, call, whole):
        (choice,) = whole["choices"]
        message = dict(choice.get("message", {}))
        pieces = self.stream(message.pop("content", None) or "")
        deltas = [message, *({"content": piece} for piece in pieces)]
        choices = [{"delta": delta} for delta in deltas]
        choices.append({"delta": {}, "finish_reason": choice["finish_reason"]})
        events = [{"choices": [each]} for each in choices]
        if call.body.get("stream_options"):
            events.append(whole | {"choices": []})
        return event_stream(*events, "[DONE]")

    def answer(self, call):
        """The reply of a server with no fault."""
        if call.path == "/v1/models":
            entry = {"id": self.name, "owned_by": "tests", "max_model_len": self.window}
            return Reply(body={"object": "list", "data": [entry | self.listing]})
        if call.path not in ("/v1/completions", "/v1/chat/completions"):
            return refusal(404, "Not found")
        if call.body["model"] != self.name:
            return refusal(404, f"The model `{call.body['model']}` does not exist.")
        prompt = ["<s>", *self.tokenize(call.prompt)]
        budget = call.body.get("max_tokens") or call.body["max_completion_tokens"]
        if len(prompt) + budget > self.window:
            return refusal(400, f"This model's maximum context length is {self.window} tokens.")
        return Reply(body=self._completion(call, prompt, budget))

    def _completion(self, call, prompt, budget):
        echoes = self.echo and call.body.get("echo")
        if call.prompt == TRIVIAL_CHAT and not self.chats:
            wanted = [" on"] * (budget + 1)
        else:
            wanted = self.tokenize(" ok" if call.body.get("logprobs") else self.write(call.prompt))
        text = "".join(wanted[:budget])
        stops = [at for stop in call.body.get("stop", ()) if (at := text.find(stop)) >= 0]
        text = text[: min(stops, default=len(text))]
        new = self.tokenize(text)
        choice = {"finish_reason": "length" if len(wanted) > budget and not stops else "stop"}
        if "messages" in call.body:
            choice["message"] = {"role": "assistant", "content": text}
        else:
            choice["text"] = call.prompt + text if echoes else text
        if call.body.get("logprobs"):
            choice["logprobs"] = self._logprobs(prompt + new, 0 if echoes else len(prompt))
        usage = {"prompt_tokens": len(prompt), "completion_tokens": len(new)}
        return {"choices": [choice], "usage": usage | {"total_tokens": len(prompt) + len(new)}}

    def _logprobs(self, tokens, start):
        logprobs, before, whole = [None], "", "".join(tokens[1:])
        for token in tokens[1:]:
            logprobs.append(self.logprob(before, token) * self._factor(whole, len(before + token)))
            before += token
        return {"tokens": tokens[start:], "token_logprobs": logprobs[start:]}

    def _factor(self, whole, end):
        """For the token of `whole` that ends at `end`."""
        return math.prod(
            factor
            for text, factor in self.bits_times.items()
            if text in whole[max(0, end - len(text)) : end + len(text) - 1]
        )


class _Http(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        size = int(self.headers.get("Content-Length", 0))
        content = self.rfile.read(size)
        if len(content) < size:
            raise ConnectionAbortedError
        call = Call(self.path.partition("?")[0], json.loads(content or "{}"), dict(self.headers))
        reply = self.server.fake.reply(call)
        if reply is DROP:
            raise ConnectionAbortedError
        content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in ({"Content-Length": len(content)} | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def do_POST(self):
        self.do_GET()

    def handle(self):
        # Clients hang up when they cancel.
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass
