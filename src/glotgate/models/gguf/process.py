"""The llama-server that is started for a file: on a private socket, and never left behind."""

import asyncio
import os
import tempfile
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress

from glotgate.errors import GlotgateError, quoted
from glotgate.models.endpoint.address import Address
from glotgate.models.endpoint.client import Body, Client, ReplyT
from glotgate.models.endpoint.replies import Listings
from glotgate.models.engine.children import how_it_ended, log_tail
from glotgate.models.gguf.file import GgufFile
from glotgate.models.gguf.program import LlamaProgram, environment

# Takes a folder and a command. It becomes the command, and leaves a child that removes the folder
# and kills their process group when standard input closes, as it does however the parent ends.
LIFELINE = ("/bin/sh", "-c", 'exec 3<&0; (read line <&3; rm -r "$0"; kill -9 0) & exec "$@"')
# In tokens a slot. llama.cpp takes the memory for all of them at once, and a model's whole window
# may need more than its weights. So the server starts small, and again when a prompt needs more.
FIRST_ROOM = 2048
LOAD_SECONDS = 1800
POLL_SECONDS = 0.05
# llama.cpp follows the line that names the cause with several that do not.
LOG_LINES, LONGEST_LOG = 8, 4096


class OwnServer:
    def __init__(self, program: LlamaProgram, file: GgufFile, slots: int, timeout: float) -> None:
        self._program, self._file, self._slots, self._timeout = program, file, slots, timeout
        self._room = 0
        self._process: _Process | None = None
        # Each request holds one, and a restart all.
        self._permits = asyncio.Semaphore(slots)
        self._change: asyncio.Task[None] | None = None

    async def make_room(self, tokens: int) -> None:
        """Start the server, or start it again, so that each slot holds this many tokens."""
        while self._room < tokens:
            # Others wait for the new server too, so a cancelled request must not stop it half way.
            if self._change is None or self._change.done():
                self._change = asyncio.create_task(self._restart(tokens))
            await asyncio.shield(self._change)

    async def ask(self, route: str, body: Body | None, kind: type[ReplyT]) -> ReplyT:
        async with self._permits:
            assert self._process is not None
            return await self._process.ask(route, body, kind)

    async def close(self) -> None:
        if self._process:
            await self._process.end()

    async def _restart(self, tokens: int) -> None:
        room = FIRST_ROOM
        while room < tokens:
            room *= 2
        room = min(room, self._file.window or room)
        command = [*self._program.command, "--model", str(self._file.parts[0])]
        command += ["--parallel", str(self._slots), "--ctx-size", str(self._slots * room)]
        async with AsyncExitStack() as held:
            for _ in range(self._slots):
                await held.enter_async_context(self._permits)
            await self.close()
            self._process = _Process(self._file, self._timeout)
            await self._process.start(command)
            self._room = max(room, tokens)


class _Process:
    def __init__(self, file: GgufFile, timeout: float) -> None:
        self._file, self._timeout = file, timeout
        self._resources = AsyncExitStack()
        self._doing = "loading"

    async def start(self, command: Sequence[str]) -> None:
        folder = tempfile.mkdtemp(prefix="glotgate-")
        socket = f"{folder}/s.sock"
        self._client = Client(Address("http://localhost", ""), self._timeout, socket=socket)
        self._resources.push_async_callback(self._client.close)
        self._log = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        theirs, ours = os.pipe()
        self._resources.callback(os.close, ours)
        try:
            process = await asyncio.create_subprocess_exec(
                *(*LIFELINE, folder, *command, "--host", socket),
                start_new_session=True,
                stdin=theirs,
                stdout=self._log,
                stderr=self._log,
                env=environment(),
            )
        finally:
            os.close(theirs)
        self._resources.push_async_callback(_kill, process)
        self._ended = asyncio.create_task(process.wait())
        await self._wait_until_ready()
        self._doing = "running"

    async def ask(self, route: str, body: Body | None, kind: type[ReplyT]) -> ReplyT:
        """A server that has died is not waited for, as one elsewhere would be."""
        asking = asyncio.create_task(self._client.ask(route, body, kind))
        try:
            await asyncio.wait([asking, self._ended], return_when=asyncio.FIRST_COMPLETED)
            if self._ended.done():
                raise self._last_words()
            return asking.result()
        finally:
            if not asking.cancel() and not asking.cancelled():
                asking.exception()

    async def end(self) -> None:
        await self._resources.aclose()

    async def _wait_until_ready(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(LOAD_SECONDS):
                while not self._ended.done():
                    with suppress(GlotgateError):
                        await self._client.ask_once("models", None, Listings)
                        return
                    await asyncio.sleep(POLL_SECONDS)
                raise self._last_words()
        raise GlotgateError(
            f"llama-server did not load {self._file.name} in {LOAD_SECONDS} seconds."
        )

    def _last_words(self) -> GlotgateError:
        how, log = how_it_ended(self._ended.result()), " | ".join(log_tail(self._log, LOG_LINES))
        said = log.replace(f"{self._file.parts[0].parent}{os.sep}", "")
        advice = "Run again, and if it recurs, try a newer llama.cpp."
        if self._doing == "loading":
            advice = "The file may be cut short or corrupt, or newer than this llama.cpp."
        if "memory" in how or "alloc" in said:
            advice = "Memory may have run out: lower --concurrency, or use fewer --shots."
        quote = f": {quoted(said, LONGEST_LOG)}" if said else ""
        return GlotgateError(
            f"llama-server {how} while {self._doing} {self._file.name}{quote}. {advice}"
        )


async def _kill(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    await process.wait()
