"""A server on loopback that stands in for the public addresses of data sets."""

import hashlib
import io
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from ppce.data import corpora
from ppce.data.sources import sources


class Server(ThreadingHTTPServer):
    """Serves `files`, bytes by path, once it has given each (status, headers) of `refusals`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.refusals, self.requests = {}, [], []

    def write_sources(self, file, checksums):
        """For PPCE_SOURCES: every file is at /<its path> here, with its pinned or given sha256."""
        lines = [
            f"{path}\t{checksums.get(path, sha256)}\t{self.url}/{path}\n"
            for path, (sha256, _) in sources().items()
        ]
        file.write_text("".join(lines))
        return str(file)

    def add_wikipedia(self, language, shard, *, shards=1):
        """As the hub serves it, for HF_ENDPOINT. Returns the shards' names."""
        names = [f"20231101.{language}/train-{n:05}-of-{shards:05}.parquet" for n in range(shards)]
        repo, commit = "datasets/wikimedia/wikipedia", corpora._HUB_REVISION
        siblings = [{"rfilename": name} for name in names]
        info = {"id": "wikimedia/wikipedia", "sha": commit, "siblings": siblings}
        tree = [{"type": "file", "path": n, "size": len(shard), "oid": "0" * 40} for n in names]
        self.files[f"/api/{repo}/revision/{commit}"] = json.dumps(info).encode()
        self.files[f"/api/{repo}/tree/{commit}"] = json.dumps(tree).encode()
        self.files |= {f"/{repo}/resolve/{commit}/{name}": shard for name in names}
        return names


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, unquote(urlsplit(self.path).path)
        server.requests.append(path)
        body = server.files.get(path, b"")
        usual = (200 if path in server.files else 404, {})
        status, own_headers = server.refusals.pop(0) if server.refusals else usual
        self.send_response(status)
        headers = {
            "Content-Length": str(len(body)),
            "ETag": f'"{hashlib.sha256(body).hexdigest()}"',
            "X-Repo-Commit": corpora._HUB_REVISION,
        }
        for name, value in (headers | own_headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def serving():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def parquet(table):
    buffer = io.BytesIO()
    table.to_parquet(buffer)
    return buffer.getvalue()


def trex_as_published(file):
    """The copy that ppce downloads has each fact's subject and object alone, as sub and obj."""
    records = map(json.loads, file.read_text().splitlines())
    lines = (json.dumps({"sub": one["sub_label"], "obj": one["obj_label"]}) for one in records)
    return "\n".join(lines).encode()
