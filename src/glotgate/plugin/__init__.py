"""The pytest plugin. Load it with `-p glotgate.plugin`."""

import pytest

from glotgate.plugin.claim import claim_early
from glotgate.plugin.options import add_options


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    add_options(parser)
    # No earlier hook exists, and pytest may refuse the arguments before any later one.
    if isinstance(config := pluginmanager.get_plugin("pytestconfig"), pytest.Config):
        claim_early(config)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "cells(*benchmarks): run once for each of the suite's cells of these benchmarks; "
        "with none named, of your own and of those that have no module test_<benchmark>.py",
    )
    if not config.option.help:
        # Whatever is slow to import must come after the earlier verdict is void.
        from glotgate.plugin.roles import register_roles

        register_roles(config)
