"""Giving a pytest process its roles: each is a worker, and the main one also the controller."""

import os
from contextlib import ExitStack, suppress
from dataclasses import replace

import pytest

from glotgate.errors import GlotgateError
from glotgate.importing import import_for_good
from glotgate.pipeline.options import RunOptions
from glotgate.pipeline.starting import head_start
from glotgate.plugin.claim import claim, is_gate_run, results_named
from glotgate.plugin.shared_folder import SharedFolder
from glotgate.report.folder import FolderInUseError


def register_roles(config: pytest.Config) -> None:
    worker_input = getattr(config, "workerinput", None)
    controls = not worker_input and not config.option.collectonly
    gates, ahead, running = controls and is_gate_run(config), None, ExitStack()
    try:
        if gates:
            claim(config, results_named(config))
        shared = SharedFolder.join(worker_input) if worker_input else SharedFolder.open(config)
        options = _options(config)
        if gates:
            config.add_cleanup(running.close)
            ahead = head_start(options, running, shared.address)
            _limit_workers(config, options)
        # Only now, so that the engine does not wait for them.
        import_for_good("glotgate.plugin.worker")
        from glotgate.pipeline.plan import Plan
        from glotgate.plugin.worker import Worker

        plan = Plan.of(options, config.invocation_params.dir, shared.folder)
        plan.require_safe_results()
    except GlotgateError as error:
        from glotgate.plugin.controller import report_false_start

        if gates and not isinstance(error, FolderInUseError):
            with suppress(GlotgateError):
                report_false_start(config, str(error))
        raise pytest.UsageError(str(error)) from None
    config.pluginmanager.register(Worker(plan, shared), "glotgate-worker")
    if controls:
        import_for_good("glotgate.plugin.controller")
        from glotgate.plugin.controller import Controller

        controller = Controller(config, plan, shared, running, ahead)
        config.pluginmanager.register(controller, "glotgate-controller")


def _limit_workers(config: pytest.Config, options: RunOptions) -> None:
    """A model on this machine needs a core, and workers that have none would only delay it."""
    if getattr(config.option, "numprocesses", None) and not (options.endpoint or options.ray):
        del config.option.tx[max(1, (os.cpu_count() or 1) - 1) :]
        # syrupy warns, and skips its own checks, unless this many report to it.
        config.option.numprocesses = len(config.option.tx)


def _options(config: pytest.Config) -> RunOptions:
    given = vars(config.option)
    if "update_snapshots" not in given:
        raise GlotgateError("glotgate needs pytest's syrupy plugin. Load it with -p syrupy.")
    if given.get("update_new_snapshots_only"):
        raise GlotgateError("Record a golden with --snapshot-update, and -k for new cells only.")
    return replace(RunOptions.parsed(config.option), recording=given["update_snapshots"])
