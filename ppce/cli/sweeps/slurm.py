"""A sweep's stages as Slurm job arrays, each waiting for the one before."""

import os
import shutil
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import submitit

from ppce.cache.upkeep import saved_work
from ppce.cli.sweeps.grid import section
from ppce.cli.sweeps.processes import Step, run_steps
from ppce.notebook import sweep_notes
from ppce.notebook.types import Count, parse
from ppce.support.errors import InputError, RunFailedError
from ppce.support.files import cache_root, json_sha256
from ppce.support.parallel import cores

_COUNTS = ("timeout_min", "mem_gb", "cpus_per_task", "gpus_per_node", "array_parallelism")
_NAMES = ("partition", "account", "qos", "constraint", "gres")
_LONG_FORMS = {"M": "clusters", "cluster": "clusters", "c": "cpus-per-task"}
_LONGEST_ARRAY = 1000  # Slurm's default limit.
_MOST_TIMEOUTS = 500
_MOST_TRIES_IN_VAIN = 2
_SHORTEST_MINUTES = 10
_POLLS_WITHOUT_ANSWER = 20


class _Job:
    """At a time limit or pre-emption, submitit requeues it. Its checkpoints are in the cache."""

    def __init__(self, tries_in_vain: int = 0) -> None:
        self._tries_in_vain = tries_in_vain
        self._saved_before: set[object] = set()

    def __call__(self, step: Step, out: Path) -> None:
        self._saved_before = saved_work()
        if not run_steps([step], out, jobs=1, threads=cores()):
            raise SystemExit(1)

    def checkpoint(self, step: Step, out: Path) -> Any:
        """The job to requeue, if any. Another job's work counts, as this one may wait for it."""
        in_vain = 0 if saved_work() - self._saved_before else self._tries_in_vain + 1
        if in_vain < _MOST_TRIES_IN_VAIN:
            return submitit.helpers.DelayedSubmission(_Job(in_vain), step, out)
        error = f"Slurm stopped it {in_vain} times before it saved any work. Raise timeout_min."
        sweep_notes.record_failure(out, step.name, error)
        return None


def resources(given: Mapping[str, Any]) -> dict[str, Any]:
    """The grid's slurm section, checked and in submitit's terms."""
    values = section(dict(given), "slurm", (*_COUNTS, *_NAMES, "setup", "sbatch"))
    options: dict[str, Any] = {n: parse(n, Count, values[n]) for n in _COUNTS if n in values}
    options["time"] = options.pop("timeout_min", 60)
    if options["time"] < _SHORTEST_MINUTES:
        raise InputError(f"timeout_min must be {_SHORTEST_MINUTES} or more, to reach a checkpoint.")
    if "mem_gb" in options:
        options["mem"] = f"{options.pop('mem_gb')}G"
    setup = values.get("setup") or []
    names = {name: values[name] for name in _NAMES if values.get(name)}
    options["setup"] = setup if isinstance(setup, list) else [setup]
    flags = section(values.get("sbatch"), "sbatch")
    if not all(isinstance(v, str) for v in (*names.values(), *options["setup"], *flags.values())):
        raise InputError("In slurm, only setup is a list and only sbatch has names of its own.")
    flags = {flag.lstrip("-").replace("_", "-"): value for flag, value in flags.items()}
    options["additional_parameters"] = {"requeue": True} | {
        _LONG_FORMS.get(flag, flag): True if value.lower() in ("", "true") else value
        for flag, value in flags.items()
    }
    return options | names


class Queue:
    """The jobs that write to one folder. `selection` has the flags that find them."""

    def __init__(self, out: Path, given: Mapping[str, Any]) -> None:
        self._options = resources(given)
        self._flags = self._options.pop("additional_parameters")
        self.memory = int(self._options.get("mem", "0G").removesuffix("G")) * 2**30 or float("inf")
        if not shutil.which("sbatch"):
            raise InputError("There is no sbatch here. Use --jobs N, or --shard I/N.")
        self._out = out.resolve()
        self.name = f"ppce-{json_sha256(str(self._out))[:8]}"
        cluster = str(os.environ.get("SBATCH_CLUSTERS") or self._flags.get("clusters", ""))
        if "," in cluster or cluster == "all":
            raise InputError("Name one of the clusters: a job can't wait for one on another.")
        self.selection = [f"--name={self.name}", *[f"--clusters={cluster}"] * bool(cluster)]
        self.logs = self._out / sweep_notes.FOLDER / "logs"
        # submitit hands jobs over as pickles, which have no place among results.
        self._handover = cache_root().resolve() / "slurm" / self.name

    def submit(self, stages: list[list[Step]]) -> None:
        self._clear()
        self.logs.mkdir(parents=True, exist_ok=True)
        log = f"{str(self.logs).replace('%', '%%')}/%j.log"
        # Slurm 22.05 and some later versions don't hand the job's CPUs on to srun.
        cpus = self._flags.get("cpus-per-task", self._options.get("cpus_per_task"))
        earlier: list[str] = []
        try:
            for steps in filter(None, stages):
                executor = submitit.SlurmExecutor(self._handover, max_num_timeout=_MOST_TIMEOUTS)
                executor.update_parameters(
                    **self._options,
                    additional_parameters=self._flags | {"output": log},
                    job_name=self.name,
                    dependency=":".join(["afterany", *earlier]) if earlier else None,
                    stderr_to_stdout=True,
                    srun_args=["--output", log, *[f"--cpus-per-task={cpus}"] * bool(cpus)],
                )
                earlier = []
                for start in range(0, len(steps), _LONGEST_ARRAY):
                    some = steps[start : start + _LONGEST_ARRAY]
                    jobs = executor.map_array(_Job(), some, [self._out] * len(some))
                    earlier.append(jobs[0].job_id.partition("_")[0])
                    print(
                        f"Submitted job {earlier[-1]}: {len(some)} from {some[0].name} on",
                        flush=True,
                    )
        except BaseException as error:
            # Half a sweep in the queue would be taken for a whole one by the next launch.
            subprocess.run(["scancel", *self.selection], capture_output=True)
            if isinstance(error, submitit.core.utils.FailedJobError):
                cause = " ".join(str(error).split())[:300]
                raise RunFailedError(f"{cause}. Check the grid's slurm section.") from error
            raise

    def count(self) -> int:
        """Jobs that are waiting or running."""
        command = ["squeue", "--noheader", "--all", "--array", *self.selection, "--format=%i"]
        # The user's own filters for squeue would hide jobs.
        variables = {
            name: one for name, one in os.environ.items() if not name.startswith("SQUEUE_")
        }
        done = subprocess.run(command, capture_output=True, text=True, env=variables)
        if done.returncode:
            raise RunFailedError(f"Slurm does not answer ({' '.join(done.stderr.split())[:200]}).")
        return sum(line[:1].isdecimal() for line in done.stdout.splitlines())  # Not CLUSTER: lines.

    def wait(self) -> None:
        stop = f"scancel {' '.join(self.selection)}"
        print(f"Logs are in {self.logs}. Ctrl-C leaves the jobs running. To stop them: {stop}")
        started, last, unanswered = time.monotonic(), -1, 0
        while True:
            try:
                count, unanswered = self.count(), 0
            except RunFailedError:
                count, unanswered = last, unanswered + 1
                if unanswered == _POLLS_WITHOUT_ANSWER:
                    raise
            if count == 0:
                return self._clear()
            if count != last:
                print(f"In the queue: {count}", flush=True)
            last = count
            # Ever more seldom, to spare the controller.
            time.sleep(min(60, 1 + (time.monotonic() - started) / 50))

    def _clear(self) -> None:
        shutil.rmtree(self._handover, ignore_errors=True)
