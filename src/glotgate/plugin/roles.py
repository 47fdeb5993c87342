"""Giving a pytest process its roles: each is a worker, and the main one also the controller."""

from contextlib import suppress
from dataclasses import replace

import pytest

from glotgate.errors import GlotgateError
from glotgate.pipeline.options import RunOptions
from glotgate.pipeline.plan import Plan
from glotgate.plugin.claim import claim, is_gate_run, results_named
from glotgate.plugin.controller import Controller, report_false_start
from glotgate.plugin.shared_folder import SharedFolder
from glotgate.plugin.worker import Worker
from glotgate.report.folder import FolderInUseError


def register_roles(config: pytest.Config) -> None:
    worker_input = getattr(config, "workerinput", None)
    controls = not worker_input and not config.option.collectonly
    try:
        if controls and is_gate_run(config):
            claim(config, results_named(config))
        shared = SharedFolder.join(worker_input) if worker_input else SharedFolder.open(config)
        plan = Plan.of(_options(config), config.invocation_params.dir, shared.folder)
        plan.require_safe_results()
    except GlotgateError as error:
        if controls and is_gate_run(config) and not isinstance(error, FolderInUseError):
            with suppress(GlotgateError):
                report_false_start(config, str(error))
        raise pytest.UsageError(str(error)) from None
    config.pluginmanager.register(Worker(plan, shared), "glotgate-worker")
    if controls:
        config.pluginmanager.register(Controller(config, plan, shared), "glotgate-controller")


def _options(config: pytest.Config) -> RunOptions:
    given = vars(config.option)
    if given.get("update_new_snapshots_only"):
        raise GlotgateError("Record a golden with --snapshot-update, and -k for new cells only.")
    return replace(RunOptions.parsed(config.option), recording=given["update_snapshots"])
