"""The padded path: the reference for the packed one, and the fallback for any architecture."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import islice
from typing import Any, NamedTuple

import torch
from transformers import PreTrainedModel

from glotgate.models.local import architecture
from glotgate.models.local.batching import TOKENS_PER_LOGIT, Shape, in_batches, padded, token_budget
from glotgate.models.local.generating import generate_padded, generate_stock
from glotgate.models.local.jobs import Generated, GenerateJob, ScoreJob, Tokens, with_ratings
from glotgate.models.local.runner import LogitsRunner, Measure, Measured, Result

# Generating keeps few activations, and each step's cost is shared by all the rows.
GENERATION_BUDGETS = 4


class _Row(NamedTuple):
    """Continuations of one job that differ only in their last token, and so need one pass."""

    job: int
    context: Tokens
    lead: Tokens
    # By the continuation's position in its job.
    last_tokens: dict[int, int]
    decoder_opening: Tokens = ()


class PlainRunner(LogitsRunner):
    """A `Runner` that assumes of an unknown model only that it is causal."""

    path = "plain"

    def __init__(self, model: PreTrainedModel, budget: int | None = None, held: int = 0) -> None:
        """`held` is what each row takes of the budget before any token is in it."""
        self._held = held
        self._model = model
        self._budget = budget or token_budget(model.device)
        self._seq2seq = model.config.is_encoder_decoder
        self._trims_logits = architecture.accepts(model, "logits_to_keep")
        self._pads_left = architecture.can_pad_left(model)
        self._pads_right = not architecture.depends_on_width(model)
        if getattr(architecture.text_config(model), "attn_logit_softcapping", None):
            # The default attention leaves soft-capping out.
            model.set_attn_implementation("eager")

    def measure(self, jobs: Sequence[ScoreJob], measure: Measure[Result]) -> Measured[Result]:
        rows = [row for at, job in enumerate(jobs) for row in _rows_of(at, job)]
        results: defaultdict[int, dict[int, list[Result]]] = defaultdict(dict)

        def run(batch: list[int]) -> Iterator[tuple[int, dict[int, list[Result]]]]:
            measured = iter(self._measure_rows([rows[at] for at in batch], measure))
            for at in batch:
                lead = list(islice(measured, len(rows[at].lead)))
                yield at, {choice: [*lead, next(measured)] for choice in rows[at].last_tokens}

        for at, choices in in_batches([self._score_shape(row) for row in rows], self._budget, run):
            job = rows[at].job
            results[job] |= choices
            if len(results[job]) == len(jobs[job].continuations):
                yield job, [each for _, each in sorted(results.pop(job).items())]

    def generate(self, jobs: Sequence[GenerateJob]) -> Iterator[tuple[int, Generated]]:
        generate = generate_padded if self._pads_left else generate_stock
        outputs = in_batches(
            [self._generate_shape(at, job) for at, job in enumerate(jobs)],
            self._budget * GENERATION_BUDGETS,
            lambda batch: generate(self._model, {at: jobs[at] for at in batch}),
        )
        return with_ratings(self, jobs, outputs)

    def _score_shape(self, row: _Row) -> Shape:
        tokens = len(row.context) + len(row.lead)
        own = len(row.lead) + max(1, len(row.decoder_opening))
        logits = own if self._trims_logits or self._seq2seq else tokens
        return Shape(tokens + self._held, logits, () if self._pads_right else (tokens,))

    def _generate_shape(self, position: int, job: GenerateJob) -> Shape:
        kind: tuple[int, ...] = (job.max_new_tokens, len(job.decoder_opening))
        pads = self._pads_left or self._seq2seq
        if architecture.mixes_rows(self._model):
            kind = (position,)
        return Shape(
            tokens=len(job.prompt) + job.max_new_tokens,
            logits=0 if self._trims_logits or self._seq2seq else len(job.prompt),
            kind=kind if pads else (*kind, len(job.prompt)),
        )

    @torch.inference_mode()
    def _measure_rows(self, rows: Sequence[_Row], measure: Measure[Result]) -> list[Result]:
        """Row after row, for each token of its lead and then each of its last tokens."""
        tokens = [token for row in rows for token in (*row.lead, *row.last_tokens.values())]
        # Which of the logits that `_needed_logits` gives predicts each token.
        places: list[int] = []
        for row in rows:
            first = places[-1] + 1 if places else 0
            last = first + len(row.lead)
            places += [*range(first, last), *[last] * len(row.last_tokens)]
        results: list[Result] = []
        done = 0
        for logits in self._needed_logits(rows):
            own = [place - done for place in places[len(results) :] if place < done + len(logits)]
            results += measure(logits, own, tokens[len(results) :][: len(own)])
            done += len(logits)
        return results

    def _needed_logits(self, rows: Sequence[_Row]) -> Iterable[torch.Tensor]:
        """[position, vocabulary], in parts if one row has too many for its budget."""
        row, most = rows[0], max(1, self._budget // TOKENS_PER_LOGIT)
        if len(rows) == 1 and self._score_shape(row).logits > most:
            return self._logits_in_parts(row, most)
        logits, starts = self._logits(rows)
        counts = (len(each.lead) + 1 for each in rows)
        needed = zip(logits, starts, counts, strict=True)
        return [torch.cat([own[start : start + count] for own, start, count in needed])]

    def _logits_in_parts(self, row: _Row, at_once: int) -> Iterator[torch.Tensor]:
        """The output layer's input is held back, and fed to it in parts.

        Each part goes through a pass of one token, because models scale, cap or shift their
        logits after that layer.
        """
        head, last = self._model.get_output_embeddings(), len(row.lead) + 1
        parts: list[torch.Tensor] = []

        def feed(_head: Any, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor]:
            if not parts:
                parts.extend(reversed(inputs[0][:, -last:].split(at_once, dim=1)))
            return (parts.pop(),)

        def logits_of(row: _Row) -> torch.Tensor:
            with nullcontext() if head is None else head.register_forward_pre_hook(feed):
                return self._logits([row])[0][0]

        # Code that multiplies by the layer's weights without calling it gives all logits here.
        yield logits_of(row)[-last:]
        while parts:
            yield logits_of(_Row(row.job, row.context[:1], (), {}))

    def _logits(self, rows: Sequence[_Row]) -> tuple[torch.Tensor, list[int]]:
        """The logits, and the column at which each row's continuation is first predicted."""
        if self._seq2seq:
            return self._seq2seq_logits(rows)
        # A causal model cannot see padding on the right, so it needs no mask.
        ids, _ = padded([row.context + row.lead for row in rows], self._model.device)
        starts = [len(row.context) - 1 for row in rows]
        logits = self._forward(ids, last=ids.shape[1] - min(starts))
        skipped = ids.shape[1] - logits.shape[1]
        return logits, [start - skipped for start in starts]

    def _forward(self, ids: torch.Tensor, last: int) -> torch.Tensor:
        trim = {"logits_to_keep": last} if self._trims_logits else {}
        logits: torch.Tensor = self._model(input_ids=ids, use_cache=False, **trim).logits
        return logits

    def _seq2seq_logits(self, rows: Sequence[_Row]) -> tuple[torch.Tensor, list[int]]:
        model = self._model
        contexts = {context: at for at, context in enumerate({row.context: 0 for row in rows})}
        ids, mask = padded(list(contexts), model.device)
        encoded = model.get_encoder()(input_ids=ids, attention_mask=mask)
        of_rows = [contexts[row.context] for row in rows]
        encoded.last_hidden_state = encoded.last_hidden_state[of_rows]
        openings = [row.decoder_opening or (architecture.decoder_start(model),) for row in rows]
        decoded = [opening + row.lead for opening, row in zip(openings, rows, strict=True)]
        leads, lead_mask = padded(decoded, model.device)
        output = model(
            encoder_outputs=encoded,
            attention_mask=mask[of_rows],
            decoder_input_ids=leads,
            decoder_attention_mask=lead_mask,
            use_cache=False,
        )
        return output.logits, [len(opening) - 1 for opening in openings]


def _rows_of(position: int, job: ScoreJob) -> list[_Row]:
    by_lead: defaultdict[Tokens, dict[int, int]] = defaultdict(dict)
    for choice, continuation in enumerate(job.continuations):
        by_lead[continuation[:-1]][choice] = continuation[-1]
    return [
        _Row(position, job.context, lead, last, job.decoder_opening)
        for lead, last in by_lead.items()
    ]
