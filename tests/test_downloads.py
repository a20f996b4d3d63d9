"""Downloads, against a server on loopback."""

import hashlib
import io
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pandas as pd
import pytest

from ppce.cli import main as cli
from ppce.data import corpora, sources
from ppce.data.benchmarks import load_benchmarks
from ppce.files import file_sha256

RG65 = "lexical/rg65/EN-RG-65.txt"
PAIRS = b"pond\tlake\t3.5\npond\tfork\t0.1\n"


@pytest.fixture
def server():
    files, requests = {}, []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = unquote(urlsplit(self.path).path)
            requests.append(path)
            body = files.get(path, b"")
            self.send_response(200 if path in files else 404)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
            self.send_header("X-Repo-Commit", corpora._HUB_REVISION)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}", files, requests
        running.shutdown()


@pytest.fixture
def served_rg65(server, monkeypatch):
    url, files, requests = server
    source = sources.Source(hashlib.sha256(PAIRS).hexdigest(), f"{url}/rg65")
    monkeypatch.setitem(sources.sources(), RG65, source)
    return files, requests


def test_a_file_is_fetched_once_and_again_if_damaged(served_rg65):
    files, requests = served_rg65
    files["/rg65"] = PAIRS
    (benchmark,) = load_benchmarks(["rg65"])
    assert (benchmark.words, benchmark.partial) == (["pond", "lake", "fork"], True)
    sources.fetch(RG65).write_text("damaged")
    assert len(requests) == 1
    assert sources.fetch(RG65).read_bytes() == PAIRS


@pytest.mark.parametrize("content", [None, b"something else"])
def test_a_failed_download_says_where_to_get_and_put_the_file(content, served_rg65):
    if content:
        served_rg65[0]["/rg65"] = content
    with pytest.raises(FileNotFoundError, match=r"EN-RG-65.*http://127.*PPCE_DATA"):
        load_benchmarks(["rg65"])
    assert sources.find_local(RG65) is None


def test_a_benchmark_that_cannot_be_had_is_announced_and_stops_no_sweep(
    served_rg65, tiny_model, corpus, tmp_path, capsys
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
    for path, source in sources.sources().items():
        if not path.endswith(".parquet"):
            assert file_sha256(real_data / path) == source.sha256, path


def test_wikipedia_comes_from_the_hub(server, tmp_path):
    url, files, _ = server
    shard = io.BytesIO()
    pd.DataFrame({"text": ["Ein Hund bellt. Eine Katze schläft."]}).to_parquet(shard)
    names = [f"20231101.de/train-0000{number}-of-00002.parquet" for number in (0, 1)]
    repo, commit = "datasets/wikimedia/wikipedia", corpora._HUB_REVISION
    info = {
        "id": "wikimedia/wikipedia",
        "sha": commit,
        "siblings": [{"rfilename": n} for n in names],
    }
    tree = [{"type": "file", "path": name, "size": shard.tell(), "oid": "0" * 40} for name in names]
    files[f"/api/{repo}/revision/{commit}"] = json.dumps(info).encode()
    files[f"/api/{repo}/tree/{commit}"] = json.dumps(tree).encode()
    files |= {f"/{repo}/resolve/{commit}/{name}": shard.getvalue() for name in names}

    def fetch(name):
        command = [sys.executable, "-m", "ppce", "data", "fetch", name]
        hub = {"HF_ENDPOINT": url, "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
        return subprocess.run(command, env=os.environ | hub, capture_output=True, text=True)

    assert fetch("wikipedia:de").stdout.strip().endswith(names[0])
    assert len(list(tmp_path.rglob("*.parquet"))) == 1
    assert fetch("wikipedia:de:all").returncode == 0
    assert len(list(tmp_path.rglob("*.parquet"))) == 2
    assert "20231101.fr/train-00000" in fetch("wikipedia:fr").stderr
