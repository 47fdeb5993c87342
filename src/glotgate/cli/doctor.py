"""`glotgate doctor`: how a model runs on this machine, and whether its fast path is right."""

import argparse
import resource
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, cast

import torch

from glotgate.cli.workload import Work, seconds_for, work_of
from glotgate.errors import GlotgateError
from glotgate.models.engine.backends import open_on_devices, placements
from glotgate.models.interface import (
    Backend,
    ChoiceRequest,
    Decoding,
    LikelihoodRequest,
    ModelInfo,
    Prompt,
    TextRequest,
)
from glotgate.models.local.agreement import Answers, Finding, Trial, in_order
from glotgate.models.local.backend import LocalBackend, open_local
from glotgate.models.local.encoding import Encoder
from glotgate.models.local.jobs import Runner
from glotgate.models.spec import ModelSpec
from glotgate.pipeline.models import engine_plan
from glotgate.pipeline.options import RunOptions
from glotgate.pipeline.plan import Plan
from glotgate.pipeline.run import Run
from glotgate.report.formats import count, duration
from glotgate.report.tables import Table
from glotgate.report.terminal import say

GB = 1e9
# Enough requests to fill the device's batches.
TIMED_ON_A_CPU, TIMED_ON_A_GPU = 16, 256
COMPARED = 4
MOST_NEW_TOKENS = 32
# The mean gap that rounding may cause, in nats a token.
FLOAT32_ROUNDING, HALF_PRECISION_ROUNDING = 0.002, 0.15


def run(arguments: argparse.Namespace) -> int:
    plan = Plan.of(RunOptions.parsed(arguments), Path.cwd())
    checks = Run(plan)
    spec = engine_plan(plan.options, plan.suite, plan.cells).candidate
    if spec.is_gguf:
        raise GlotgateError("doctor checks transformers checkpoints, and not GGUF files.")
    checks.prepare(gating=False)
    places = placements(spec)
    spec = replace(spec, devices=places[0])

    with closing(cast(LocalBackend, open_on_devices(spec))) as backend:
        checks.check_model(backend.info)
        plan = replace(plan, cells=[plan.as_asked(cell, backend.info) for cell in plan.cells])
        encoder, on_cpu = backend._encoder, spec.devices[0] == "cpu"
        works = work_of(plan, backend, TIMED_ON_A_CPU if on_cpu else TIMED_ON_A_GPU)
        if not works:
            raise GlotgateError("doctor times no cells that only count tokens, nor preflight's.")
        say(*_description(backend.info, encoder, plan, len(places)))
        # Before the timing, which should not pay for the device's first passes.
        trial = _trial(works, encoder, backend._ready_runner())
        found = trial.answers(backend._ready_runner())
        say("", *_speed(backend, works, plan), _memory(spec.devices))
        info = backend.info
    say(*(f"Warning: {warning}" for warning in (*info.warnings, *checks.warnings)), "")
    # A fast path that gave up on the way has left its answers to the plain one.
    if info.runtime["path"].endswith("plain"):
        say(f"The path was {info.runtime['path']}, so there is no fast path to compare.")
        return 0
    return _conclude(_findings(trial, found, spec), info)


def _description(info: ModelInfo, encoder: Encoder, plan: Plan, replicas: int) -> Iterator[str]:
    vocabulary, identity, runtime = encoder.vocabulary, info.identity, dict(info.runtime)
    path, device, window = (runtime.pop(key, None) for key in ("path", "device", "window"))
    yield ", ".join(filter(None, [info.name, identity["dtype"], identity.get("quantization")]))
    yield f"Device: {device}" + (f"; a run would use {replicas} replicas" if replicas > 1 else "")
    yield f"Path: {path} ({', '.join(f'{name} {value}' for name, value in runtime.items())})"
    yield f"Window: {window} tokens" if window else "Window: no limit is declared"
    if identity["bos"] == "none":
        yield "BOS: none is added"
    else:
        opening = vocabulary.decode(vocabulary.opening) or vocabulary.tokenizer.bos_token
        only = "" if vocabulary.opening else ", and so only in chats"
        yield f"BOS: {opening}, from the {identity['bos']}{only}"
    yield f"End tokens: {' '.join(encoder.stops_on) or 'none'}"
    if identity["template"] == "none":
        yield "Template: none"
        return
    chats = sum(cell.settings.chat for cell in plan.cells)
    yield f"Template: used in {chats} of {count(len(plan.cells), 'cell')}"
    try:
        yield f"  {vocabulary.template.render(Prompt('Hello', chat=True))!r}"
    except GlotgateError as error:
        yield f"  {error}"


def _trial(works: Sequence[Work], encoder: Encoder, fast: Runner) -> Trial:
    """Of each type of request, a few from the work whose prompts are longest."""
    cells = sorted((work.typical for work in works), key=lambda c: c.shot_tokens + c.own_tokens)
    longest = {type(cell.sample[0]): cell for cell in cells}
    few: dict[type, Any] = {kind: cell.sample[:COMPARED] for kind, cell in longest.items()}
    texts = [replace(each, decoding=_brief(each.decoding)) for each in few.get(TextRequest, ())]
    encoded = encoder.generate_jobs(texts)
    writing, references = [each.job for each in encoded], encoder.references(texts, encoded)
    for at, (tokens, _) in enumerate(in_order(fast.generate(writing))):
        # Again with a reference, and a draft that is right but for one token.
        job, middle = writing[at], len(tokens) // 2
        draft = (*tokens[:middle], job.prompt[-1], *tokens[middle + 1 :])
        reference = references[at].tokens if at in references else ()
        writing.append(replace(job, draft=draft, reference=reference))
    scoring = [each.job for each in encoder.score_jobs(few.get(ChoiceRequest, ()))]
    rated = encoder.rated_texts(few.get(LikelihoodRequest, ()))
    return Trial(scoring, [job for text in rated for job in text.jobs], writing)


def _brief(decoding: Decoding) -> Decoding:
    most = min(decoding.max_new_tokens, MOST_NEW_TOKENS)
    return replace(decoding, max_new_tokens=most, temperature=0, as_shipped=False)


def _speed(backend: Backend, works: Sequence[Work], plan: Plan) -> Iterator[str]:
    rows, total = [], 0.0
    for work in works:
        sample = work.typical.sample
        seconds = seconds_for(backend, sample)
        shares_shots = not backend.info.runtime["path"].endswith("plain")
        total += (estimate := work.estimate(seconds, shares_shots=shares_shots))
        speed, requests = f"{len(sample) / seconds:,.2f}", sum(c.requests for c in work.cells)
        rows.append([work.name, str(len(sample)), speed, f"{requests:,}", duration(estimate)])
    header = ["Work", "Items timed", "Items a second", "Items in all", "Estimate"]
    yield from (*Table(header, rows).as_text(), "")
    yield (
        f"Time: roughly {duration(total)} for the {plan.suite.name} suite on one replica, with no "
        "golden, judge, BERTScore or preflight"
    )


def _memory(devices: Sequence[str]) -> str:
    # Linux counts in kibibytes, and macOS in bytes.
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    parts = [f"{peak / GB:.1f} GB of main memory at most"]
    for device in devices:
        if device.startswith("cuda"):
            free, total = torch.cuda.mem_get_info(device)
            parts.append(f"{(total - free) / GB:.1f} of {total / GB:.1f} GB in use on {device}")
    return f"Memory: {'; '.join(parts)}"


def _findings(trial: Trial, found: Answers, spec: ModelSpec) -> list[Finding]:
    """On a second copy of the model, which nothing has been done to for speed."""
    try:
        with closing(open_local(replace(spec, plain=True, backend="transformers"))) as plain:
            runner = plain._ready_runner()
            return trial.findings(found, trial.expected(runner), runner)
    except GlotgateError as error:
        raise GlotgateError(f"The plain path failed, so nothing was compared. {error}") from error


def _conclude(findings: Sequence[Finding], info: ModelInfo) -> int:
    path, exact = info.runtime["path"], info.identity["dtype"] == "float32"
    rounding = FLOAT32_ROUNDING if exact else HALF_PRECISION_ROUNDING
    rows = [
        [
            finding.subject,
            str(len(finding.gaps)),
            f"{fmean(finding.gaps):.2g}",
            f"{max(finding.gaps):.2g}",
            "yes" if finding.agrees(rounding) else "NO",
        ]
        for finding in findings
    ]
    say(*Table(["Compared", "How many", "Mean gap", "Largest gap", "Agrees"], rows).as_text(), "")
    if all(finding.agrees(rounding) for finding in findings):
        say(f"The {path} path agrees with the plain one.")
        return 0
    remedy = "--backend transformers" if path == "vllm" else "--plain"
    say(f"The {path} path DISAGREES with the plain one. On this device, gate with {remedy}.")
    return 1
