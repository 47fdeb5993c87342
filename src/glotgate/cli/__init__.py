"""The `glotgate` command."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from glotgate.cli.parser import build_parser
from glotgate.errors import GlotgateError


def main(argv: Sequence[str] | None = None) -> int:
    try:
        arguments = build_parser().parse_args(argv)
    except SystemExit as refusal:
        given = sys.argv[1:] if argv is None else argv
        if refusal.code and given and given[0] == "sweep":
            import_module("glotgate.cli.sweep").void_after_refusal(given[1:])
        raise
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int = import_module(f"glotgate.cli.{arguments.command}").run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has gone. Python would try to flush once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (GlotgateError, OSError) as error:
        from glotgate.report.formats import printable

        message = " ".join(line.strip() for line in str(error).splitlines())
        print(f"glotgate: {printable(message)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return status
