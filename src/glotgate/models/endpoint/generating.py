"""Generating text, so that it reads the same as from a local model."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from glotgate.errors import GlotgateError
from glotgate.models.calls import Call, with_calls
from glotgate.models.endpoint.failures import RefusedError
from glotgate.models.endpoint.responder import Responder
from glotgate.models.endpoint.scoring import Scorer, UnscorableError
from glotgate.models.endpoint.served import GREETING_DECODING, TRIVIAL, ServedModel
from glotgate.models.endpoint.token_scorer import TokenScorer
from glotgate.models.interface import Decoding, Prompt, TextAnswer
from glotgate.models.layout import as_messages, as_text
from glotgate.models.stopping import THINKING_TAGS, may_think, read_answer

# OpenAI's limit. The server's stops only save time: all of them are applied here.
MOST_SERVER_STOPS = 4
# A token has at least one byte, and no window is smaller than this.
SMALLEST_WINDOW = 512
PADDING = "one two three four "
# In characters, without any thinking.
LONGEST_TRIVIAL_ANSWER = 500


@dataclass
class ServedResponder(Responder):
    served: ServedModel
    scorer: Scorer

    async def count(self, text: str) -> int:
        return await self.served.count(text)

    async def write(self, decoding: Decoding, prompt: Prompt) -> TextAnswer:
        if prompt.chat and not may_think(prompt, decoding):
            prompt = await self.served.without_thinking(prompt)
        # A chat template, unseen here, may open a thinking block that a stop would cut.
        if decoding.stop and not prompt.chat:
            answer = await self._write(decoding, prompt, stop=decoding.stop[:MOST_SERVER_STOPS])
            # With no answer yet, the stop may have come in a thinking block or in leading space.
            if answer.output.strip() or answer.cut_off:
                return answer
        return await self._write(decoding, prompt)

    async def _write(self, decoding: Decoding, prompt: Prompt, **extra: object) -> TextAnswer:
        reply = await self.served.complete(prompt, decoding, **extra)
        generated = self.served.hide(reply.text or "")
        sent = opening = as_text(prompt)
        if prompt.chat:
            sent = json.dumps(as_messages(prompt), ensure_ascii=False)
            generated = generated.lstrip() if reply.has_thought else generated
            opening = _opened_by_template(generated)
            # A thought that the template opened and the budget cut off looks like an answer.
            if reply.cut_off and not opening and not reply.has_thought:
                opening = await _opening_of_replies(self.served, self.scorer, prompt)
        reading = read_answer(opening, generated, decoding)
        cut_off = reply.cut_off and not reading.stopped
        thinking = reading.thinking or (reply.has_thought and not generated.strip())
        output = reading.answer
        if prompt.tools:
            calls = [Call(each.name or "", each.arguments or "") for each in reply.calls or ()]
            output = self.served.hide(with_calls(output, calls))
        return TextAnswer(sent, output, cut_off, cut_off_thinking=cut_off and thinking)

    async def require_uncut(self, prompts: Sequence[Prompt]) -> None:
        """Where the window is unknown, words added to the longest prompt must add to its count."""
        longest = max(prompts, key=_size)
        if self.served.window or _size(longest) < SMALLEST_WINDOW:
            return
        # A server that refuses a long prompt does not cut it.
        with suppress(RefusedError):
            plain = (await self.served.complete(longest, GREETING_DECODING)).prompt_tokens
            padded = (await self.served.complete(_padded(longest), GREETING_DECODING)).prompt_tokens
            if 0 < padded <= plain:
                raise GlotgateError(
                    f"The server cuts long prompts to about {plain} tokens without saying so. "
                    "Serve the model with a longer window, or use fewer --shots."
                )


async def ends_its_turn(served: ServedModel, scorer: Scorer) -> bool:
    """Whether it answers a trivial chat briefly. A base model goes on as in a document."""
    if (reply := await served.trivial_reply()) is None:
        return False
    opening = await _opening_of_replies(served, scorer, TRIVIAL)
    reading = read_answer(opening, reply.text or "", Decoding())
    if reply.cut_off:
        return reply.has_thought or reading.thinking
    return 0 < len(reading.answer.strip()) <= LONGEST_TRIVIAL_ANSWER


async def _opening_of_replies(served: ServedModel, scorer: Scorer, like: Prompt) -> str:
    """A text that ends in a thought's tag, if the template opens one that no parser removes."""
    if (whole := await served.trivial_reply(like)) is None:
        return ""
    opening = _opened_by_template(whole.text or "")
    # Even this thought may have outlasted its budget.
    if whole.cut_off and not (opening or whole.has_thought) and isinstance(scorer, TokenScorer):
        with suppress(RefusedError, UnscorableError):
            return await scorer.render_chat(like)
    return opening


def _opened_by_template(generated: str) -> str:
    """The tag that the template must have ended in, if the text closes a block it never opened."""
    for opening, closing in THINKING_TAGS.items():
        thought, closed, _ = generated.partition(closing)
        if closed and opening not in thought:
            return opening
    return ""


def _size(prompt: Prompt) -> int:
    return len(as_text(prompt).encode())


def _padded(prompt: Prompt) -> Prompt:
    """Padded in the first turn, since a chat server drops the oldest turns first."""
    if not prompt.shots:
        return replace(prompt, text=PADDING + prompt.text)
    first, *rest = prompt.shots
    return replace(prompt, shots=(replace(first, question=PADDING + first.question), *rest))
