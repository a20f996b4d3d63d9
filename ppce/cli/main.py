"""The ppce command. Each subcommand imports what it needs, so that --help answers at once."""

import argparse
import os
import re
import signal
import sys
import textwrap
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ppce
from ppce.support.errors import InputError, RunFailedError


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
    _add_parameters(run, "set a notebook parameter, as in -p model gpt2 -p layers 0,6,12")
    run.add_argument("--out", type=Path, default=Path("outputs"), metavar="DIR", help="(outputs)")
    run.set_defaults(command=_run)

    _add_sweep(commands.add_parser("sweep", help="run a grid of notebooks, and go on where it was"))

    report = commands.add_parser(
        "report", help="write DIR/report.html, .csv and .tex from its runs"
    )
    _add_parameters(report, "as in -p base bert-base-cased, to compare the other models with it")
    report.add_argument("out", type=Path, metavar="DIR")
    report.set_defaults(command=_report)

    data = commands.add_parser("data", help="list or download the named data sets")
    actions = data.add_subparsers(required=True, metavar="ACTION")
    actions.add_parser("list", help="say where each comes from").set_defaults(command=_data_list)
    fetch = actions.add_parser("fetch", help="download into the cache")
    fetch.add_argument("names", nargs="+", metavar="NAME")
    fetch.set_defaults(command=_data_fetch)

    _add_cache(commands.add_parser("cache", help="see what the cache holds, or prune it"))

    check = commands.add_parser("check-gpu", help="compare a GPU's results with the CPU's, offline")
    check.add_argument("--device", default="cuda", help="such as cuda:1, cuda:all or mps (cuda)")
    check.set_defaults(command=_check_gpu)

    init = commands.add_parser(
        "init", help="copy the notebooks to DIR/notebooks; overwrites nothing"
    )
    init.add_argument("folder", type=Path, metavar="DIR")
    init.set_defaults(command=_init)
    return parser


def _add_parameters(parser: argparse.ArgumentParser, example: str) -> None:
    parser.add_argument(
        "-p",
        dest="parameters",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help=example,
    )


def _add_sweep(sweep: argparse.ArgumentParser) -> None:
    sweep.add_argument("grid", type=Path, metavar="GRID.yaml")
    where = sweep.add_mutually_exclusive_group()
    where.add_argument("--jobs", metavar="N", help="here, N at a time (1)")
    where.add_argument("--slurm", action="store_true", help="as job arrays that requeue")
    where.add_argument("--shard", metavar="I/N", help="one share of N, counted from 1")
    instead = sweep.add_mutually_exclusive_group()
    instead.add_argument("--dry-run", action="store_true", help="estimate disk, memory and time")
    instead.add_argument("--fetch", action="store_true", help="download its models and data")
    instead.add_argument("--status", action="store_true", help="list done, failed and pending")
    sweep.add_argument("--out", type=Path, default=Path("outputs"), metavar="DIR", help="(outputs)")
    sweep.set_defaults(command=_sweep)


def _add_cache(cache: argparse.ArgumentParser) -> None:
    actions = cache.add_subparsers(required=True, metavar="ACTION")
    actions.add_parser("list", help="sizes by kind").set_defaults(command=_cache_list)
    prune = actions.add_parser("prune", help="remove leftovers and entries that are not used")
    prune.add_argument("kinds", nargs="*", metavar="KIND", help="only these, such as tokens")
    prune.add_argument("--older-than", default="30", metavar="DAYS", help="unused this long (30)")
    prune.add_argument("--dry-run", action="store_true", help="only say what would go")
    prune.set_defaults(command=_cache_prune)


def _given(pairs: Sequence[Sequence[str]]) -> dict[str, str]:
    given: dict[str, str] = {}
    for name, value in pairs:
        if given.setdefault(name, value) != value:
            raise InputError(f"{name} is given twice. Give it once; a list is written a,b.")
    return given


def _run(arguments: argparse.Namespace) -> None:
    from ppce.cli.execute import execute
    from ppce.cli.notebooks import MAIN_JOB, SUMMARY, find_notebook
    from ppce.cli.opening import opening_of
    from ppce.cli.parameters import assign_parameters
    from ppce.cli.report import write_report
    from ppce.notebook.summary.collection import collection_of

    preset = [("preset", arguments.preset)] if arguments.preset else []
    given = _given([*preset, *arguments.parameters])
    notebooks = [find_notebook(name) for name in arguments.notebooks or MAIN_JOB]
    summary: dict[str, Any] = {}
    made = []
    runs = list(zip(notebooks, assign_parameters(notebooks, given), strict=True))
    for notebook, parameters in runs[1:]:  # A mistake in a later one should not cost a wait.
        for outcome in opening_of(notebook).outcomes(parameters) if notebook.inputs else []:
            if outcome.error:
                raise outcome.error
    for notebook, parameters in runs:
        if notebook.chapter == SUMMARY:
            summary = {"notebook": notebook, "parameters": parameters}
            continue
        print(f"Running {notebook.name}", flush=True)
        started = time.monotonic()
        folder = execute(notebook, parameters, arguments.out)
        print(f"  {folder} ({time.monotonic() - started:.0f} s)", flush=True)
        made.append(folder)
    lead = collection_of(arguments.out, made).lead()
    for line in filter(None, [lead.studied, *map(": ".join, lead.paragraphs)]):
        print(textwrap.fill(line, 100, subsequent_indent="  "))
    print(f"Report: {write_report(arguments.out, **summary)}")


def _report(arguments: argparse.Namespace) -> None:
    from ppce.cli.notebooks import SUMMARY, find_notebook
    from ppce.cli.parameters import assign_parameters
    from ppce.cli.report import write_report

    (parameters,) = assign_parameters([find_notebook(SUMMARY)], _given(arguments.parameters))
    print(f"Report: {write_report(arguments.out, parameters=parameters)}")


def _sweep(arguments: argparse.Namespace) -> None:
    from ppce.cli.sweeps import dry_run, fetching, launching, slurm, status
    from ppce.cli.sweeps.grid import read_grid
    from ppce.notebook import types
    from ppce.support.resources import gpus, memory_limit

    jobs = types.parse("--jobs", types.Count, arguments.jobs or 1)
    shard = re.fullmatch(r"(\d+)/(\d+)", arguments.shard or "1/1")
    if not shard or not 1 <= int(shard[1]) <= int(shard[2]):
        raise InputError(f"--shard counts from 1/N to N/N, and can't be {arguments.shard}.")
    grid, out, count = read_grid(arguments.grid), arguments.out, int(shard[2])
    resources = slurm.resources(grid.slurm)
    if arguments.dry_run:
        memory = slurm.memory_of_a_job(resources) if arguments.slurm else memory_limit()
        has_gpu = slurm.asks_for_a_gpu(resources) if arguments.slurm else bool(gpus())
        dry_run.dry_run(grid, out, jobs=jobs, memory=memory, shards=count, has_gpu=has_gpu)
    elif arguments.fetch:
        fetching.fetch(grid)
    elif arguments.status:
        status.print_status(grid, out)
    elif arguments.slurm:
        launching.run_on_slurm(grid, out)
    elif arguments.shard:
        launching.run_shard(grid, out, index=int(shard[1]) - 1, count=count)
    else:
        launching.run_here(grid, out, jobs=jobs)


def _cache_list(arguments: argparse.Namespace) -> None:
    from ppce.cache import upkeep

    print(*upkeep.listing(), sep="\n")


def _cache_prune(arguments: argparse.Namespace) -> None:
    from ppce.cache import upkeep
    from ppce.support.resources import size_text

    if not arguments.older_than.isdecimal():
        raise InputError(f"--older-than is a number of days, not {arguments.older_than!r}.")
    days = int(arguments.older_than)
    freed = [
        size for _, size in upkeep.prune(arguments.kinds, days=days, dry_run=arguments.dry_run)
    ]
    verb = "Would free" if arguments.dry_run else "Freed"
    print(f"{verb} {size_text(sum(freed))} from {len(freed)} entries.")
    if days:
        print(f"Entries used in the last {days} days stay; --older-than 0 removes them too.")


def _data_list(arguments: argparse.Namespace) -> None:
    from ppce.data.catalogue import listing

    for name, place in listing():
        print(f"{name:20}{place}")


def _data_fetch(arguments: argparse.Namespace) -> None:
    from ppce.data.catalogue import fetch_data_set

    for name in arguments.names:
        print(f"{name}: {os.path.commonpath(fetch_data_set(name))}")


def _check_gpu(arguments: argparse.Namespace) -> None:
    from ppce.benchmark.device_check import checks

    failed = []
    for check in checks(arguments.device):
        print(check, flush=True)
        failed += [] if check.has_passed else [check.work]
    if failed:
        raise RunFailedError(f"{arguments.device} differs from the CPU in {', '.join(failed)}.")


def _init(arguments: argparse.Namespace) -> None:
    from ppce.cli.notebooks import copy_notebooks

    for path, is_new in copy_notebooks(arguments.folder):
        print(f"{'wrote' if is_new else 'kept '} {path}")
