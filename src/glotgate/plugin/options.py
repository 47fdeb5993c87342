"""The options that the plugin adds to pytest."""

import pytest

from glotgate.pipeline import options


def add_options(parser: pytest.Parser) -> None:
    for group in options.GROUPS:
        add = parser.getgroup(f"glotgate-{group.__name__}", f"glotgate: {group.__doc__}").addoption
        options.add_options(add, *options.names_in(group))
    add(
        "--notify",
        action="append",
        metavar="URL",
        help="an Apprise URL to alert unless the run passes; also from GLOTGATE_NOTIFY",
    )


def alert_targets(config: pytest.Config) -> list[str]:
    # Imported late, since the earlier verdict must be void before anything slow.
    from glotgate.report import alerts

    return alerts.all_targets(config.option.notify)
