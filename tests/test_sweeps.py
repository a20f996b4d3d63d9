"""Sweeps with real processes, which some of these tests kill."""

import contextlib
import getpass
import os
import resource
import shutil
import signal
import socket
import subprocess
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import ppce
from ppce.cli.notebooks import shipped_folder
from ppce.cli.sweeps.grid import read_grid
from ppce.cli.sweeps.processes import Step, run_steps
from ppce.cli.sweeps.work_left import Plan
from ppce.evaluation.results import read_results
from ppce.support import resources
from tests import tiny
from tests.commands import command, finish, own_notebook, results_of, start, until

# Stands still at the file "hold", so that a test can strike in the middle of a run.
WAITS = """import os, pathlib, time
with open(f"started-{x}", "a") as log:
    print(os.getpid(), file=log)
while x == 2 and pathlib.Path("hold").exists():
    time.sleep(0.05)"""


@pytest.fixture(scope="module")
def lexical_grid(tiny_model, tmp_path_factory):
    """Its corpus gives enough blocks for an extraction to be split and interrupted."""
    folder = tmp_path_factory.mktemp("grid")
    (folder / "corpus.txt").write_text("\n".join(tiny.sentences(4000)))
    (folder / "grid.yaml").write_text(
        f"notebooks: [04]\nextraction_jobs: 2\ngrid: {{layers: [1, 3]}}\nparameters:\n"
        f"  model: {tiny_model('bert')}\n  corpus: {folder}/corpus.txt\n  max_contexts: 400\n"
        "  benchmarks: ws353\n  methods: zscore\n  resamples: 10\n"
    )
    return folder / "grid.yaml"


@pytest.fixture(scope="module")
def undisturbed(lexical_grid):
    folder = lexical_grid.parent
    done = command("sweep", lexical_grid, "--jobs", 2, cwd=folder, PPCE_CACHE=folder / "cache")
    assert done.returncode == 0, done.stdout + done.stderr
    return read_results(folder / "outputs/report.csv")


def kill_all(process):
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    for member in family:
        member.kill()
    finish(process)


def has_ended(pid):
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


@pytest.mark.slow
def test_one_extraction_serves_all_runs_and_a_rerun_does_nothing(undisturbed, lexical_grid):
    folder = lexical_grid.parent
    assert len(undisturbed.query("metric == 'spearman'")) == 2 * 2
    assert len(list(folder.glob("cache/embeddings/*.safetensors"))) == 1
    assert not list(folder.glob("cache/shards/*.safetensors"))
    again = command("sweep", lexical_grid, "--dry-run", cwd=folder, PPCE_CACHE=folder / "cache")
    assert again.stdout == "2 runs: 2 done, 0 to do, after 0 extractions.\n"


@pytest.mark.slow
def test_after_kill_9_shards_give_the_undisturbed_table(undisturbed, lexical_grid, tmp_path):
    first = start("sweep", lexical_grid, "--shard", "1/2", cwd=tmp_path, PPCE_CHECKPOINT_SECONDS=0)
    until(lambda: list(tmp_path.glob("cache/shards/[!.]*.checkpoint")))
    kill_all(first)
    assert not list(tmp_path.glob("cache/embeddings/*.safetensors"))
    shards = [start("sweep", lexical_grid, "--shard", f"{n}/2", cwd=tmp_path) for n in (1, 2)]
    assert [finish(shard).returncode for shard in shards] == [0, 0]
    pd.testing.assert_frame_equal(read_results(tmp_path / "outputs/report.csv"), undisturbed)
    assert not list(tmp_path.glob("cache/shards/*.checkpoint"))


@pytest.mark.slow
def test_a_full_disk_is_named_and_costs_nothing(undisturbed, lexical_grid, tmp_path):
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8_000, 8_000))

    shutil.copytree(lexical_grid.parent / "cache/contexts", tmp_path / "cache/contexts")
    full = command("sweep", lexical_grid, "--jobs", 2, cwd=tmp_path, preexec_fn=small_files)
    assert (full.returncode, "File too large" in full.stderr.splitlines()[-1]) == (1, True)
    assert "Traceback" not in full.stderr
    assert not list(tmp_path.glob("outputs/*/run.json"))
    assert command("sweep", lexical_grid, "--jobs", 2, cwd=tmp_path).returncode == 0
    pd.testing.assert_frame_equal(read_results(tmp_path / "outputs/report.csv"), undisturbed)


def test_one_failure_stops_no_other_run_and_an_edit_runs_them_again(tmp_path):
    own_notebook(tmp_path, "x = 0", WAITS, "1 / x")
    (tmp_path / "grid.yaml").write_text("notebooks: [mine.ipynb]\ngrid: {x: [0, 1]}")

    def sweep(*flags):
        return command("sweep", "grid.yaml", "--jobs", 2, *flags, cwd=tmp_path)

    assert sweep("--status").stdout.endswith("0 done, 0 failed, 2 pending\n")
    assert sweep().returncode == 1
    status = sweep("--status").stdout
    assert status.endswith("1 done, 1 failed, 0 pending\n")
    assert "ZeroDivisionError" in status
    assert "failed" in (tmp_path / "outputs/report.html").read_text()
    own_notebook(tmp_path, "x = 0", WAITS)
    assert sweep().returncode == 0
    assert len((tmp_path / "started-1").read_text().split()) == 2
    assert not list(tmp_path.glob("outputs/*.failed.ipynb"))


def test_an_edit_to_any_module_that_a_run_imported_makes_it_pending(tmp_path):
    work, library = tmp_path / "work", tmp_path / "library"
    own_notebook(work, "x = 0", f"import a, b, sys\nsys.path.insert(0, '{library}')", "import c")
    library.mkdir()
    modules = [work / "a.py", work / "b.py", work / "indirect.py", library / "c.py"]
    for file in (*modules, work / "unused.py"):
        file.write_text("import indirect\n" * (file.stem == "b"))
    (work / "grid.yaml").write_text("notebooks: [mine.ipynb]")
    assert command("sweep", "grid.yaml", cwd=work).returncode == 0

    def is_done_after_editing(file):
        text = file.read_text()
        file.write_text(f"{text}x = 1")
        with contextlib.chdir(work):
            done = not Plan(read_grid(work / "grid.yaml"), work / "outputs").left
        file.write_text(text)
        return done

    assert list(map(is_done_after_editing, [*modules, work / "unused.py"])) == [False] * 4 + [True]
    assert str(tmp_path) not in next(work.glob("outputs/*/own_modules.json")).read_text()


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGINT])
def test_workers_end_with_their_launcher_and_finished_runs_stay(blow, tmp_path):
    own_notebook(tmp_path, "x = 0", WAITS)
    (tmp_path / "grid.yaml").write_text("notebooks: [mine.ipynb]\ngrid: {x: [1, 2]}")
    (tmp_path / "hold").touch()
    log = tmp_path / "started-2"
    # A shell's background jobs, as these tests may be, inherit a deafness to Ctrl-C.
    hears = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    launcher = start("sweep", "grid.yaml", cwd=tmp_path, preexec_fn=hears)
    kernel = int(until(lambda: log.exists() and log.read_text()))
    launcher.send_signal(blow)
    assert finish(launcher).returncode in (-signal.SIGKILL, 130)
    until(lambda: has_ended(kernel), seconds=10)
    (tmp_path / "hold").unlink()
    again = command("sweep", "grid.yaml", cwd=tmp_path)
    assert (again.returncode, "1 done, 1 to do" in again.stdout) == (0, True)
    assert len(list(tmp_path.glob("outputs/*/run.json"))) == 2
    assert not list(tmp_path.glob("outputs/.unfinished*"))


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """A real one-node cluster on loopback."""
    if not (shutil.which("slurmctld") and shutil.which("slurmd")) or os.geteuid():
        pytest.skip("needs slurmctld and slurmd, and to be root")

    def free_port():
        with socket.create_server(("127.0.0.1", 0)) as server:
            return server.getsockname()[1]

    state, host = tmp_path / "slurm", socket.gethostname().partition(".")[0]
    state.mkdir()
    lines = f"""ClusterName=test SlurmctldHost={host}(127.0.0.1) SlurmUser={getpass.getuser()}
        SlurmctldPort={free_port()} SlurmdPort={free_port()} AuthType=auth/none CredType=cred/none
        CommunicationParameters=NoCtldInAddrAny,NoInAddrAny ProctrackType=proctrack/linuxproc
        TaskPlugin=task/none MpiDefault=none StateSaveLocation={state} SlurmdSpoolDir={state}
        SlurmctldPidFile={state}/c.pid SlurmdPidFile={state}/d.pid SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU SlurmdParameters=config_overrides KillWait=1 MailProg=/bin/true
        SchedulerParameters=batch_sched_delay=0,sched_interval=1 AuthInfo=cred_expire=5""".split()
    lines += [
        f"NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000",
        "PartitionName=all Nodes=ALL Default=YES",
    ]
    (state / "slurm.conf").write_text("\n".join(lines) + "\n")
    monkeypatch.setenv("SLURM_CONF", str(state / "slurm.conf"))
    with (state / "log").open("w") as log:
        daemons = [
            subprocess.Popen([name, "-D"], stderr=log, start_new_session=True)
            for name in ("slurmctld", "slurmd")
        ]

    def ask(*words):
        return subprocess.run(words, capture_output=True, text=True).stdout

    try:
        until(lambda: "idle" in ask("sinfo"), seconds=60)
        yield ask
    finally:
        ask("scancel", "--partition=all")
        for daemon in daemons:
            daemon.terminate()
            daemon.wait()


@pytest.mark.slow
def test_slurm_with_a_requeue_gives_the_local_table(undisturbed, lexical_grid, slurm, tmp_path):
    launcher = start("sweep", lexical_grid, "--slurm", cwd=tmp_path, PPCE_CHECKPOINT_SECONDS=0)
    checkpoint, *_ = until(lambda: list(tmp_path.glob("cache/shards/[!.]*.checkpoint")))
    part = int(checkpoint.stem.rpartition("-")[2].partition("of")[0]) - 1
    running = slurm("squeue", "--noheader", "--array", "--states=R", "--format=%i").split()
    (job,) = (job for job in running if job.endswith(f"_{part}"))
    slurm("scancel", "--signal=USR2", job)  # What Slurm sends before a time limit.
    done = finish(launcher)
    assert done.returncode == 0, done.stdout + done.stderr
    logs = [file.read_text() for file in tmp_path.glob("outputs/sweep/logs/*.log")]
    # Slurm may end the job before submitit has logged the requeue, so the starts are counted.
    assert sorted(filter(None, (log.count("started  extract") for log in logs))) == [1, 2]
    pd.testing.assert_frame_equal(read_results(tmp_path / "outputs/report.csv"), undisturbed)
    assert not list(tmp_path.rglob("*.pkl"))


# Slurm needs an accounting database for a second cluster. So these stand in front of its commands,
# and the test's cluster answers only to the name "gpu".
ONLY_ON_GPU = {
    "sbatch": 'grep -q -e --clusters=gpu "$1" && sed -i /--clusters/d "$1" && exec REAL "$@"',
    "squeue": '[[ "$*" == *--clusters=gpu* ]] || exit 0\n'
    'echo "CLUSTER: gpu"; exec REAL ${@/--clusters=gpu}',
    # As Slurm 22.05, whose srun does not inherit the job's CPUs.
    "srun": 'unset SLURM_CPUS_PER_TASK SLURM_TRES_PER_TASK; exec REAL "$@"',
}


@pytest.mark.slow
def test_jobs_on_another_cluster_are_awaited_and_know_their_share(slurm, tmp_path):
    (programs := tmp_path / "bin").mkdir()
    for name, script in ONLY_ON_GPU.items():
        (programs / name).write_text(f"#!/bin/bash\n{script.replace('REAL', shutil.which(name))}")
        (programs / name).chmod(0o755)
    share = """import os, pathlib
from ppce.support.resources import memory_limit
pathlib.Path("share").write_text(f"{os.environ['SLURM_CPUS_PER_TASK']} {memory_limit() >> 20}")"""
    own_notebook(tmp_path, "x = 0", share)
    (tmp_path / "grid.yaml").write_text(
        "notebooks: mine.ipynb\n"
        "slurm: {cpus_per_task: 2, sbatch: {clusters: gpu, mem-per-cpu: 1500}}"
    )
    path = f"{programs}:{os.environ['PATH']}"
    done = command("sweep", "grid.yaml", "--slurm", cwd=tmp_path, PATH=path, SQUEUE_STATES="CD")
    assert done.returncode == 0, done.stdout + done.stderr
    assert (tmp_path / "share").read_text() == "2 3000"
    assert (tmp_path / "outputs/report.html").exists()


@pytest.mark.slow
def test_a_job_that_saves_no_work_is_not_requeued_for_ever(slurm, tmp_path):
    own_notebook(tmp_path, "x = 2", WAITS)
    (tmp_path / "grid.yaml").write_text("notebooks: mine.ipynb")
    (tmp_path / "hold").touch()
    launcher, log = start("sweep", "grid.yaml", "--slurm", cwd=tmp_path), tmp_path / "started-2"
    for starts in (1, 2):
        until(lambda n=starts: log.exists() and len(log.read_text().split()) == n)
        (job,) = slurm("squeue", "--noheader", "--states=R", "--format=%i").split()
        slurm("scancel", "--signal=USR2", job)
    done = finish(launcher)
    assert (done.returncode, "timeout_min" in done.stderr) == (1, True), done.stdout + done.stderr
    assert len(log.read_text().split()) == 2


@pytest.mark.parametrize(
    "given",
    [
        {"MEM_PER_NODE": 600},
        {"MEM_PER_CPU": 200, "CPUS_ON_NODE": 3},
        {"MEM_PER_CPU": 300, "CPUS_PER_TASK": 2},
    ],
)
def test_the_memory_of_a_slurm_job_is_its_limit(given, monkeypatch):
    for name, value in given.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert resources.memory_limit() == 600 * 2**20


@pytest.mark.parametrize(
    ("gpus", "jobs", "expected"),
    [("ab", 2, ["a", "b"]), ("abcd", 2, ["a,c", "b,d"]), ("ab", 3, ["a", "a", "b"])],
)
def test_each_worker_has_its_own_gpus(gpus, jobs, expected, tmp_path, monkeypatch):
    given, all_at_once = [], threading.Barrier(jobs, timeout=30)

    def worker(command, *, env, **options):
        given.append(env["CUDA_VISIBLE_DEVICES"])
        all_at_once.wait()
        return start(["true"])

    start = subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", worker)
    steps = [Step("report", {})] * 2 * jobs
    assert run_steps(steps, tmp_path, jobs=jobs, threads=1, gpus=gpus)
    assert sorted(given[:jobs]) == sorted(given[jobs:]) == expected


@pytest.mark.slow
def test_a_notebook_and_a_script_read_the_same_texts_once(tiny_model, tmp_path):
    texts = list(dict.fromkeys(tiny.sentences(120)))[:100]
    table = pd.DataFrame({"text": texts, "label": ["a", "b"] * 50})
    table.to_csv(tmp_path / "data.csv", index=False)
    model = tiny_model("bert")
    results_of("07", tmp_path / "out", data=tmp_path / "data.csv", model=model, methods="raw")
    (made,) = tmp_path.glob("cache/tokens/*.safetensors")
    for same in (texts, tuple(texts), table["text"], np.array(texts)):
        ppce.states(model, same)
    ppce.states(ppce.Encoder(model, device="cpu"), texts, layers=[1])
    assert list(tmp_path.glob("cache/tokens/*.safetensors")) == [made]


@pytest.mark.slow
def test_an_edit_to_ppce_during_a_sweep_is_in_the_later_runs_keys(tmp_path):
    edited = shutil.copytree(Path(ppce.__file__).parent, tmp_path / "code/ppce") / "loading.py"
    shutil.copytree(shipped_folder(), tmp_path / "code/notebooks")
    before, copy = edited.read_text(), {"cwd": tmp_path, "PYTHONPATH": tmp_path / "code"}
    own_notebook(tmp_path, "x = 0", f"if not x: print('#', file=open('{edited}', 'a'), flush=True)")
    (tmp_path / "grid.yaml").write_text("notebooks: [mine.ipynb]\ngrid: {x: [0, 1]}")
    assert command("sweep", "grid.yaml", **copy).returncode == 0
    edited.write_text(before)
    assert "1 done, 0 failed, 1 pending" in command("sweep", "grid.yaml", "--status", **copy).stdout
