"""The ppce command. Each subcommand imports what it needs, so that --help answers at once."""

import argparse
import os
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import ppce
from ppce.errors import InputError, RunFailedError


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    # A scheduler's SIGTERM cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        arguments.command(arguments)
    except BrokenPipeError:  # Its output was piped into head.
        return 1
    except (InputError, RunFailedError, OSError) as error:
        print(f"ppce: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(
            "ppce: interrupted. The same command goes on from the last checkpoint.", file=sys.stderr
        )
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ppce",
        description="What each layer of a model knows, before and after post-processing.",
    )
    parser.add_argument("--version", action="version", version=f"ppce {ppce.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser(
        "run", help="run notebooks (01 to 04 by default) and write the report"
    )
    run.add_argument("notebooks", nargs="*", metavar="NOTEBOOK", help="lexical, 04, or a path")
    run.add_argument("--preset", metavar="quick|standard|paper", help="the size of the run (quick)")
    run.add_argument(
        "-p",
        dest="parameters",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="set a notebook parameter, as in -p model gpt2 -p layers 0,6,12",
    )
    run.add_argument("--out", type=Path, default=Path("outputs"), metavar="DIR", help="(outputs)")
    run.set_defaults(command=_run)

    report = commands.add_parser("report", help="write DIR/report.html from the runs in DIR")
    report.add_argument("out", type=Path, metavar="DIR")
    report.set_defaults(command=_report)

    data = commands.add_parser("data", help="list or download the named data sets")
    actions = data.add_subparsers(required=True, metavar="ACTION")
    actions.add_parser("list", help="say where each comes from").set_defaults(command=_data_list)
    fetch = actions.add_parser("fetch", help="download into the cache")
    fetch.add_argument("names", nargs="+", metavar="NAME")
    fetch.set_defaults(command=_data_fetch)

    init = commands.add_parser(
        "init", help="copy the notebooks to DIR/notebooks; overwrites nothing"
    )
    init.add_argument("folder", type=Path, metavar="DIR")
    init.set_defaults(command=_init)
    return parser


def _run(arguments: argparse.Namespace) -> None:
    from ppce.runs.execute import execute
    from ppce.runs.notebooks import MAIN_JOB, find_notebook
    from ppce.runs.parameters import assign_parameters

    given: dict[str, str] = {}
    preset = [("preset", arguments.preset)] if arguments.preset else []
    for name, value in [*preset, *arguments.parameters]:
        if given.setdefault(name, value) != value:
            raise InputError(f"{name} is given twice. Give it once; a list is written a,b.")
    notebooks = [find_notebook(name) for name in arguments.notebooks or MAIN_JOB]
    for notebook, parameters in zip(notebooks, assign_parameters(notebooks, given), strict=True):
        print(f"Running {notebook.name}", flush=True)
        started = time.monotonic()
        folder = execute(notebook, parameters, arguments.out)
        print(f"  {folder} ({time.monotonic() - started:.0f} s)", flush=True)
    _report(arguments)


def _report(arguments: argparse.Namespace) -> None:
    from ppce.runs.report import write_report

    print(f"Report: {write_report(arguments.out)}")


def _data_list(arguments: argparse.Namespace) -> None:
    from ppce.data.catalogue import listing

    for name, place in listing():
        print(f"{name:20}{place}")


def _data_fetch(arguments: argparse.Namespace) -> None:
    from ppce.data.catalogue import fetch_data_set

    for name in arguments.names:
        print(f"{name}: {os.path.commonpath(fetch_data_set(name))}")


def _init(arguments: argparse.Namespace) -> None:
    from ppce.runs.notebooks import copy_notebooks

    for path, is_new in copy_notebooks(arguments.folder):
        print(f"{'wrote' if is_new else 'kept '} {path}")
