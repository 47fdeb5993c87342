"""The fake server with vLLM's routes for token ids, so that it also scores chats and gives ranks.

The fields follow vLLM 0.35's source. By default a token is still a word.
"""

import math
from dataclasses import dataclass, field

from glotgate.models.stopping import THINKING_OFF
from tests.support.fake_server import FakeServer, Reply, refusal


@dataclass
class FakeVllm(FakeServer):
    listing: dict = field(default_factory=lambda: {"owned_by": "vllm"})
    # Without it the server is an older release, which ignores `logprob_token_ids`.
    names_tokens: bool = True
    _ids: dict = field(default_factory=lambda: {"<s>": 0})
    _words: dict = field(default_factory=lambda: {0: "<s>"})

    def encode(self, text, special):
        tokens = [self._ids.setdefault(word, hash(word) % 2**48) for word in self.tokenize(text)]
        self._words.update(zip(tokens, self.tokenize(text), strict=True))
        return [0] * special + tokens

    def decode(self, tokens):
        return "".join(self._words[token] for token in tokens)

    def render(self, messages, **values):
        values = {name: value for name, value in values.items() if name not in THINKING_OFF}
        turns = [message["content"] for message in messages]
        return "\n\n".join([*map(str, values.items()), *turns]) + "\nAssistant:\n"

    def rows(self, tokens):
        """The log-probability and rank of each token but the first."""
        logprobs = self._logprobs([self._words[token] for token in tokens], 1)["token_logprobs"]
        return [(logprob, math.ceil(-logprob)) for logprob in logprobs]

    def answer(self, call):
        body = call.body
        if not self.echo:
            return super().answer(call)
        if call.path == "/tokenize" and "messages" in body:
            text = self.render(body["messages"], **body.get("chat_template_kwargs", {}))
            return Reply(body={"tokens": self.encode(text, False)})
        if call.path == "/tokenize":
            return Reply(body={"tokens": self.encode(body["prompt"], body["add_special_tokens"])})
        if call.path == "/detokenize":
            return Reply(body={"prompt": self.decode(body["tokens"])})
        if not isinstance(body.get("prompt"), list):
            return super().answer(call)
        if len(body["prompt"]) + body["max_tokens"] > self.window:
            return refusal(400, f"This model's maximum context length is {self.window} tokens.")
        return Reply(body={"choices": [{"text": "", **self._scores(body)}]})

    def _scores(self, body):
        tokens = body["prompt"]
        if "prompt_logprobs" in body:
            scored = zip(tokens[1:], self.rows(tokens), self._printed(tokens[1:]), strict=True)
            rows = [
                {token: {"logprob": logprob, "rank": rank, "decoded_token": printed}}
                for token, (logprob, rank), printed in scored
            ]
            return {"prompt_logprobs": [None, *rows]}
        named = body["logprob_token_ids"] if self.names_tokens else []
        top = {f"token_id:{token}": self.rows([*tokens, token])[-1][0] for token in named}
        return {"logprobs": {"top_logprobs": [top]}}

    def _printed(self, tokens):
        """Part of a character prints as nothing, and the token that ends it as all of it."""
        start = 0
        for end in range(1, len(tokens) + 1):
            text = self.decode(tokens[start:end])
            is_whole = not text.endswith("\ufffd")
            yield text if is_whole else ""
            start = end if is_whole else start
