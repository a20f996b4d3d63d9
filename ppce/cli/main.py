"""The ppce command. Each subcommand imports what it needs, so that --help answers at once."""

import os
import re
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import click

import ppce
from ppce.cli.kernel_process import Kernels, collect_garbage_seldom
from ppce.support.errors import InputError, RunFailedError

_MAIN_JOB = ("01", "02", "03", "04")
_out = click.option("--out", type=Path, default="outputs", metavar="DIR", show_default=True)
_parameters = click.option(
    "-p",
    "parameters",
    nargs=2,
    multiple=True,
    metavar="NAME VALUE",
    help="Set a notebook's parameter, as in -p model gpt2 -p layers 0,6,12.",
)


def main(argv: Sequence[str] | None = None) -> int:
    collect_garbage_seldom()
    # A scheduler's SIGTERM cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with commands.make_context("ppce", list(sys.argv[1:] if argv is None else argv)) as context:
            commands.invoke(context)
    except click.exceptions.Exit as end:
        return end.exit_code
    except click.ClickException as error:
        error.show()
        return error.exit_code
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


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(ppce.__version__, message="ppce %(version)s")
def commands() -> None:
    """What each layer of a model knows, before and after post-processing."""


@commands.command()
@click.argument("notebooks", nargs=-1)
@click.option("--preset", metavar="quick|standard|paper", help="The size of the run (quick).")
@_parameters
@_out
def run(notebooks: Sequence[str], preset: str, parameters: list[list[str]], out: Path) -> None:
    """Run notebooks and write the report.

    Name each by a word (lexical), a number (04) or a path. The default is 01 to 04.
    """
    names, given = notebooks or _MAIN_JOB, [*[["preset", preset]] * bool(preset), *parameters]
    with Kernels(len(names) + 1) as kernels:
        from ppce.cli.run_command import run_job

        run_job(names, given, out, kernels)


@commands.command()
@click.argument("out", type=Path, metavar="DIR")
@_parameters
def report(out: Path, parameters: list[list[str]]) -> None:
    """Write DIR/report.html, .csv and .tex from its runs.

    With -p base bert-base-cased, it compares the other models with that one.
    """
    with Kernels() as kernels:
        from ppce.cli.notebooks import SUMMARY, shipped_folder
        from ppce.cli.run_command import run_job

        run_job([str(shipped_folder() / f"{SUMMARY}.ipynb")], parameters, out, kernels)


@commands.command()
@click.argument("file", type=Path, metavar="GRID.yaml")
@click.option("--jobs", metavar="N", help="Here, N at a time (1).")
@click.option("--slurm", "on_slurm", is_flag=True, help="As job arrays that requeue.")
@click.option("--shard", metavar="I/N", help="One share of N, counted from 1.")
@click.option("--dry-run", "is_dry", is_flag=True, help="Only list what is left, and its cost.")
@click.option("--fetch", is_flag=True, help="Only download its models and data.")
@click.option("--status", "lists", is_flag=True, help="Only list done, failed and pending runs.")
@_out
def sweep(
    file: Path,
    jobs: str | None,
    on_slurm: bool,
    shard: str | None,
    is_dry: bool,
    fetch: bool,
    lists: bool,
    out: Path,
) -> None:
    """Run a grid of notebooks, and go on where it was."""
    from ppce.cli.sweeps import launching
    from ppce.cli.sweeps.grid import read_grid
    from ppce.cli.sweeps.work_left import Plan
    from ppce.notebook import types

    if bool(jobs) + on_slurm + bool(shard) > 1 or is_dry + fetch + lists > 1:
        raise click.UsageError(
            "Give at most one of --jobs, --slurm and --shard, and one of --dry-run, --fetch and "
            "--status."
        )
    at_once = types.parse("--jobs", types.Count, jobs or 1)
    share = re.fullmatch(r"(\d+)/(\d+)", shard or "1/1")
    if not share or not 1 <= int(share[1]) <= int(share[2]):
        raise InputError(f"--shard counts from 1/N to N/N, and can't be {shard}.")
    if fetch:
        from ppce.cli.sweeps import fetching  # It loads torch.

        return fetching.fetch(read_grid(file))
    plan = Plan(read_grid(file), out, index=int(share[1]) - 1, count=int(share[2]))
    if lists:
        launching.print_status(plan)
    elif is_dry:
        launching.dry_run(plan)
    elif on_slurm:
        launching.run_on_slurm(plan)
    else:
        launching.run_here(plan, jobs=at_once)


@commands.group()
def cache() -> None:
    """See what the cache holds, or prune it."""


@cache.command("list")
def list_cache() -> None:
    """Show the sizes by kind."""
    from ppce.cache import upkeep

    print(*upkeep.listing(), sep="\n")


@cache.command()
@click.argument("kinds", nargs=-1)
@click.option("--older-than", default="30", metavar="DAYS", help="Unused this long (30).")
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
def prune(kinds: Sequence[str], older_than: str, dry_run: bool) -> None:
    """Remove leftovers and unused entries, of all kinds or of those named, such as tokens."""
    from ppce.cache import upkeep
    from ppce.support.resources import size_text

    if not older_than.isdecimal():
        raise InputError(f"--older-than is a number of days, not {older_than!r}.")
    freed = list(upkeep.prune(kinds, days=int(older_than), dry_run=dry_run))
    print(
        "Would free" if dry_run else "Freed", f"{size_text(sum(freed))} from {len(freed)} entries."
    )
    if int(older_than):
        print(f"Entries used in the last {older_than} days stay; --older-than 0 removes them too.")


@commands.group()
def data() -> None:
    """List or download the named data sets."""


@data.command("list")
def list_data() -> None:
    """Say where each comes from."""
    from ppce.data.catalogue import listing

    for name, place in listing():
        print(f"{name:20}{place}")


@data.command("fetch")
@click.argument("names", nargs=-1, required=True)
def fetch_data(names: Sequence[str]) -> None:
    """Download into the cache."""
    from ppce.data.catalogue import fetch_data_set

    for name in names:
        print(f"{name}: {os.path.commonpath(fetch_data_set(name))}")


@commands.command("check-gpu")
@click.option("--device", default="cuda", help="Such as cuda:1, cuda:all or mps (cuda).")
def check_gpu(device: str) -> None:
    """Compare a GPU's results with the CPU's, offline."""
    from ppce.benchmark.device_check import checks

    failed = []
    for check in checks(device):
        print(check, flush=True)
        failed += [] if check.has_passed else [check.work]
    if failed:
        raise RunFailedError(f"{device} differs from the CPU in {', '.join(failed)}.")


@commands.command()
@click.argument("folder", type=Path, metavar="DIR")
def init(folder: Path) -> None:
    """Copy the notebooks and the manual into DIR. Overwrites nothing."""
    from ppce.cli.notebooks import copy_notebooks

    for path, is_new in copy_notebooks(folder):
        print(f"{'wrote' if is_new else 'kept '} {path}")
