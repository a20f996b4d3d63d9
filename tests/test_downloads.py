"""Downloads, against a server on loopback."""

import hashlib
import os
import resource
import stat
import subprocess
import sys
import time

import pandas as pd
import pytest

from ppce.cli import main as cli
from ppce.data import catalogue, lama, sources, span_tasks
from ppce.data.benchmarks import load_benchmarks
from ppce.support.errors import InputError
from ppce.support.files import file_sha256, write_text
from tests import loopback, tiny

RG65 = "lexical/rg65/EN-RG-65.txt"
PAIRS = b"pond\tlake\t3.5\npond\tfork\t0.1\n"


@pytest.fixture
def server(tmp_path, monkeypatch):
    with loopback.serving() as running:
        checksums = {RG65: hashlib.sha256(PAIRS).hexdigest()}
        monkeypatch.setenv("PPCE_SOURCES", running.write_sources(tmp_path / "own.tsv", checksums))
        yield running


def test_a_file_is_fetched_once_and_again_if_damaged(server):
    server.files[f"/{RG65}"] = PAIRS
    (benchmark,) = load_benchmarks(["rg65"])
    assert (benchmark.words, benchmark.partial) == (["pond", "lake", "fork"], True)
    sources.fetch(RG65).write_text("damaged")
    assert len(server.requests) == 1
    assert sources.fetch(RG65).read_bytes() == PAIRS


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "404 .*Not Found"), (b"something else", "sha256 is not")]
)
def test_a_failed_download_says_why_and_where_to_get_and_put_the_file(content, cause, server):
    if content:
        server.files[f"/{RG65}"] = content
    with pytest.raises(FileNotFoundError, match=rf"EN-RG-65.*{cause}.*http://127.*PPCE_DATA"):
        load_benchmarks(["rg65"])
    assert sources.find_local(RG65) is None
    assert len(server.requests) == 1


def test_a_busy_server_is_asked_again_after_the_wait_that_it_names(server, monkeypatch):
    monkeypatch.setattr(time, "sleep", (waits := []).append)
    server.files[f"/{RG65}"] = PAIRS
    server.refusals += [(429, {"Retry-After": "7"}), (502, {}), (503, {"Retry-After": "9000"})]
    assert sources.fetch(RG65).read_bytes() == PAIRS
    assert waits == [7, 2, 120]


def test_a_server_that_stays_busy_has_its_status_in_the_message(server, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    server.refusals += [(429, {})] * 10
    with pytest.raises(FileNotFoundError, match=r"429 .*Too Many Requests"):
        sources.fetch(RG65)
    assert len(server.requests) == 6


def test_a_file_with_no_checksum_is_not_kept_if_it_is_cut_short(server):
    path = "lama/TREx/P19.jsonl"
    server.files[f"/{path}"] = b"{}"
    server.refusals.append((200, {"Content-Length": "99"}))
    with pytest.raises(FileNotFoundError, match="Could not get"):
        sources.fetch(path)
    assert sources.find_local(path) is None


@pytest.mark.parametrize("umask", [0o002, 0o027])
def test_a_downloaded_file_follows_the_umask(umask, server):
    server.files[f"/{RG65}"] = PAIRS
    before = os.umask(umask)
    try:
        file = sources.fetch(RG65)
    finally:
        os.umask(before)
    assert stat.S_IMODE(file.stat().st_mode) == 0o666 & ~umask
    assert stat.S_IMODE(file.parent.stat().st_mode) == 0o777 & ~umask


def test_a_file_that_has_no_room_is_named(server, tmp_path):
    server.files[f"/{RG65}"] = PAIRS
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large: '.*/lexical/rg65/"):
            sources.fetch(RG65)
        with pytest.raises(OSError, match=r"too large: '.*/results.csv'"):
            write_text(tmp_path / "results.csv", "more than ten bytes")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not [*tmp_path.rglob("*.txt"), *tmp_path.rglob("*.csv")]


def test_sources_of_ones_own_replace_only_their_lines(tmp_path, monkeypatch):
    shipped = sources.sources()
    monkeypatch.setenv("PPCE_SOURCES", str(own := tmp_path / "own.tsv"))
    own.write_text(f"\ufeff{RG65}  AB12  http://127.0.0.1/pairs\r\n\r\n")
    assert sources.sources() == shipped | {RG65: ("ab12", "http://127.0.0.1/pairs")}
    own.write_text(f"\n{RG65} http://127.0.0.1/pairs")
    with pytest.raises(InputError, match=r"own.tsv, line 2: give a path, a sha256 and an address"):
        sources.sources()


def test_the_downloaded_trex_has_the_facts_of_lamas_own(server, real_data, monkeypatch):
    local = lama.load_facts("trex")
    for path in catalogue.files_of("trex"):
        read = loopback.trex_as_published if "TREx" in path else lambda file: file.read_bytes()
        server.files[f"/{path}"] = read(real_data / path)
    monkeypatch.delenv("PPCE_DATA")
    with pytest.raises(FileNotFoundError, match=r"no facts with evidence.*data.zip"):
        lama.load_facts("trex", evidence=True)
    fetched = lama.load_facts("trex")
    assert fetched == local
    assert (len(fetched.facts), len(fetched.by_relation), fetched.partial) == (34_039, 41, "")
    assert dict(catalogue.listing())["trex"] == "cache, not downloaded"  # The candidates.


def test_some_of_trex_under_ppce_data_is_taken_as_it_is(server, tmp_path, monkeypatch):
    monkeypatch.setenv("PPCE_DATA", str(tmp_path))
    relation = '{{"relation": "{}", "template": "[X] is in [Y] .", "type": "N-1"}}\n'
    write_text(tmp_path / "lama/relations.jsonl", relation.format("P17") + relation.format("P19"))
    write_text(tmp_path / "lama/TREx/P17.jsonl", '{"sub_label": "Ur", "obj_label": "Iraq"}')
    assert lama.load_facts("trex").partial == "1 of T-REx's 34,039 facts"
    assert not server.requests


def test_coreference_is_downloaded_unless_a_gum_made_by_hand_is_there(
    server, tmp_path, monkeypatch
):
    files = sorted(tiny.save_parsed(tmp_path / "bank").iterdir())
    for file in files:
        server.files[f"/ud/UD_English-GUM/en_gum-ud{file.name[2:]}"] = file.read_bytes()
    fetched = span_tasks.read_span_task("coreference")
    assert (fetched.notes[0], len(fetched.sentences)) == ("UD English GUM", 180)

    monkeypatch.setenv("PPCE_DATA", str(tmp_path))
    for file in tiny.save_parsed(tmp_path / "other", count=20).iterdir():
        write_text(tmp_path / f"edge/gum/gum{file.name[2:]}", file.read_text())
    by_hand = span_tasks.read_span_task("pronouns")
    assert (by_hand.notes[0], len(by_hand.sentences)) == ("GUM", 60)


def test_a_users_copy_under_another_name_stands_for_the_download(server, tmp_path, monkeypatch):
    monkeypatch.setenv("PPCE_DATA", str(tmp_path))
    for name in ("train_subset.tsv", "train.tsv", "dev_matched.tsv"):
        write_text(tmp_path / "glue/MNLI" / name, "")
    assert [file.name for file in catalogue.fetch_data_set("MNLI")] == [
        "train.tsv",
        "dev_matched.tsv",
    ]
    assert (dict(catalogue.listing())["mnli"], server.requests) == ("PPCE_DATA", [])


def test_every_file_with_an_address_belongs_to_a_named_data_set():
    names = list(dict(catalogue.listing()))[2:]  # After the two corpora.
    assert {path for name in names for path in catalogue.files_of(name)} >= set(sources.sources())


def test_only_two_span_tasks_have_files_with_no_address():
    addressed = [n for n in span_tasks.NAMES if set(catalogue.files_of(n)) <= {*sources.sources()}]
    assert {*span_tasks.NAMES} - {*addressed} == {"constituents", "srl"}


def test_a_benchmark_that_cannot_be_had_is_announced_and_stops_no_sweep(
    server, tiny_model, corpus, tmp_path, capsys
):
    grid = tmp_path / "grid.yaml"
    text = f"notebooks: [lexical]\nparameters: {{model: {tiny_model('bert')}, corpus: {corpus}}}\n"
    command = ["sweep", str(grid), "--out", str(tmp_path / "out"), "--dry-run"]
    grid.write_text(text + "grid: {benchmarks: [ws353, rg65]}")
    assert cli.main(command) == 0
    printed = capsys.readouterr().out
    assert "benchmarks=ws353" in printed
    assert f"Some runs will fail: Could not get {RG65}" in printed

    grid.write_text(text + "grid: {benchmarks: [[rg65, simlex]]}")
    assert cli.main(command) == 1
    assert "Unknown benchmark 'simlex'" in capsys.readouterr().err


def test_the_pinned_checksums_are_those_of_the_real_files(real_data):
    for path, (sha256, _) in sources.sources().items():
        if not path.endswith(".parquet") and sha256 != sources.NO_CHECKSUM:
            assert file_sha256(real_data / path) == sha256, path


def test_wikipedia_comes_from_the_hub(server, tmp_path):
    shard = loopback.parquet(pd.DataFrame({"text": ["Ein Hund bellt. Eine Katze schläft."]}))
    names = server.add_wikipedia("de", shard, shards=2)

    def fetch(name):
        command = [sys.executable, "-m", "ppce", "data", "fetch", name]
        hub = {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
        return subprocess.run(command, env=os.environ | hub, capture_output=True, text=True)

    assert fetch("wikipedia:de").stdout.strip().endswith(names[0])
    assert len(list(tmp_path.rglob("*.parquet"))) == 1
    assert fetch("wikipedia:de:all").returncode == 0
    assert len(list(tmp_path.rglob("*.parquet"))) == 2
    assert "20231101.fr/train-00000" in fetch("wikipedia:fr").stderr
