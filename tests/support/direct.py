"""Runs that ask a back end from this process, where the engine and its cache are not tested."""

import json
from contextlib import contextmanager, nullcontext
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import httpx

from glotgate.models.endpoint.backend import open_endpoint
from glotgate.pipeline.loading import Loader
from tests.support.fake_server import Call
from tests.support.scripted import models_of


@contextmanager
def without_engine(server):
    """The driver and the back end are real. The engine and the sockets take most of the time."""

    def reply_to(request):
        call = Call(request.url.path, json.loads(request.content or "{}"), request.headers)
        reply = server.reply(call)
        body = {"content" if isinstance(reply.body, bytes) else "json": reply.body}
        return httpx.Response(reply.status, headers=reply.headers, **body)

    client = partial(httpx.AsyncClient, transport=httpx.MockTransport(reply_to))
    with patch.object(httpx, "AsyncClient", client), opening_here(open_endpoint):
        yield


def opening_here(open_backend):
    """Each run's candidate is what `open_backend` makes of its spec. None asks for an engine."""
    in_engine = Loader.start

    def start(loader, stack, wanted, address):
        if not (backend := open_backend(wanted.candidate)):
            return in_engine(loader, stack, wanted, address)
        stack.callback(backend.close)

        def ask(requests):
            answers = dict(backend.stream(requests))
            return [answers[at] for at in range(len(requests))]

        models = models_of(SimpleNamespace(info=backend.info, ask=ask))
        loader.connect = lambda *_: nullcontext(models)
        return backend.info

    return patch.object(Loader, "start", start)
