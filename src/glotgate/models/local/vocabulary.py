"""Text to token ids and back, with no special token added unasked."""

from collections.abc import Iterable, Sequence
from typing import Any

from glotgate.models.chat_template import ChatTemplate
from glotgate.models.local.jobs import Tokens
from glotgate.models.local.prefixes import shared_length

# Tokenizers hold far more than the ids for each text of a call, so calls are kept small.
TEXTS_PER_CALL = 128
# How much of a context is tokenised again with each ending, and how many of those tokens must
# agree with the whole context's, before the ending's first, for the short cut to be taken.
TAIL_CHARACTERS = 96
AGREEING_TOKENS = 4
BROKEN = "\N{REPLACEMENT CHARACTER}"


class Vocabulary:
    def __init__(self, tokenizer: Any, *, targets: bool = False) -> None:
        """`targets` is for the output side of a tokenizer that splits its two sides differently."""
        self.tokenizer = tokenizer
        self._side = "text_target" if targets else "text"
        self.size = len(getattr(tokenizer, "target_encoder", tokenizer) if targets else tokenizer)
        self.added = {at: token.content for at, token in tokenizer.added_tokens_decoder.items()}
        flagged = {at for at, token in tokenizer.added_tokens_decoder.items() if token.special}
        self.special = frozenset(flagged | set(tokenizer.all_special_ids))
        # Some byte-level tokenizers name their end of text as the unknown token, and never use it.
        unknown = tokenizer.unk_token_id
        self.unknown: int | None = None if unknown == tokenizer.eos_token_id else unknown
        [self.anchor] = self.encode(["a"])
        framed = tuple(tokenizer(**{self._side: "a"})["input_ids"])
        start = framed.index(self.anchor[0])
        # What the tokenizer puts around a text when it is left to itself, such as BOS and EOS.
        self.opening: Tokens = framed[:start]
        self.closing: Tokens = framed[start + len(self.anchor) :]
        self.template = ChatTemplate.of_tokenizer(tokenizer)
        before, after = self.template.around_reply()
        opened, closed = self.encode([before, after.strip()])
        # The added tokens, if any, that the template puts on each side of the assistant's words.
        self.start_of_reply = self.added.get(opened[-1], "") if opened else ""
        # SentencePiece may put a space before this one.
        first = next((token for token in closed if self.decode([token]).strip()), None)
        self.end_of_turn: Tokens = (first,) if first is not None and first in self.added else ()
        bos = tokenizer.bos_token
        adds = {"tokenizer": self.opening, "template": bos and before.startswith(bos)}
        # What opens a prompt with BOS. A prompt never gets more than one.
        self.bos_origin = " and ".join(origin for origin, does in adds.items() if does) or "none"

    def names(self, tokens: Iterable[int]) -> list[str]:
        return [self.added.get(token, str(token)) for token in sorted(tokens)]

    def encode(self, texts: Sequence[str], *, literally: bool = False) -> list[Tokens]:
        """Taken `literally`, the name of a special token is text like any other."""
        options = {"split_special_tokens": True} if literally else {}
        distinct = list(dict.fromkeys(texts))
        encoded: dict[str, Tokens] = {}
        for start in range(0, len(distinct), TEXTS_PER_CALL):
            batch = distinct[start : start + TEXTS_PER_CALL]
            output = self.tokenizer(
                **{self._side: batch},
                add_special_tokens=False,
                return_attention_mask=False,
                verbose=False,
                **options,
            )
            encoded.update(zip(batch, map(tuple, output["input_ids"]), strict=True))
        return [encoded[text] for text in texts]

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False))

    def following(
        self, contexts: Sequence[str], texts: Sequence[str], *, literally: bool = False
    ) -> list[Tokens]:
        """Each text's tokens, as they come after those that its context has by itself."""
        tails = [context[-TAIL_CHARACTERS:] for context in contexts]
        found: dict[int, Tokens] = {}
        # A token that spans the join is one that the model cannot write. Then another context
        # stands in, since SentencePiece puts a space before a text that has none.
        for leads in (tails, ["\n"] * len(texts), [""] * len(texts)):
            left = [at for at in range(len(texts)) if at not in found]
            alone = self.encode([leads[at] for at in left], literally=literally)
            joined = self.encode([leads[at] + texts[at] for at in left], literally=literally)
            for at, lead, whole in zip(left, alone, joined, strict=True):
                if whole[: len(lead)] == lead:
                    found[at] = whole[len(lead) :]
        return [found[at] for at in range(len(texts))]

    def as_text(self, contexts: Sequence[str], texts: Sequence[str]) -> list[Tokens]:
        """Like `following`, but a text that names a special token does not get that token."""
        controls = self.special - {self.unknown}
        encoded = self.following(contexts, texts)
        for at, tokens in enumerate(encoded):
            if not controls.isdisjoint(tokens):
                [encoded[at]] = self.following([contexts[at]], [texts[at]], literally=True)
        return encoded

    def split(
        self, contexts: Sequence[str], endings: Sequence[Sequence[str]]
    ) -> list[tuple[Tokens, tuple[Tokens, ...]]]:
        """Tokenise each context with each of its endings: the tokens all share, and the rest.

        A long context is tokenised once, and only its tail again with every ending.
        """
        tails = self._split_whole([context[-TAIL_CHARACTERS:] for context in contexts], endings)
        splits = []
        for at, (whole, (tail, shared, rests)) in enumerate(
            zip(self.encode(contexts), tails, strict=True)
        ):
            overlap = len(tail) - shared + AGREEING_TOKENS
            if whole == tail or (overlap < len(tail) and whole[-overlap:] == tail[-overlap:]):
                shared += len(whole) - len(tail)
            else:
                [(_, shared, rests)] = self._split_whole([contexts[at]], [endings[at]])
            splits.append((whole[:shared], rests))
        return splits

    def _split_whole(
        self, contexts: Sequence[str], endings: Sequence[Sequence[str]]
    ) -> list[tuple[Tokens, int, tuple[Tokens, ...]]]:
        """Each context's own tokens, how many of them are shared, and what follows those."""
        pairs = zip(contexts, endings, strict=True)
        joined = iter(self.encode([context + ending for context, own in pairs for ending in own]))
        splits = []
        for alone, own in zip(self.encode(contexts), endings, strict=True):
            wholes = [next(joined) for _ in own]
            # Every ending keeps at least one token, so that there is something to score.
            shared = min((shared_length(alone, whole[:-1]) for whole in wholes), default=len(alone))
            splits.append((alone, shared, tuple(whole[shared:] for whole in wholes)))
        return splits
