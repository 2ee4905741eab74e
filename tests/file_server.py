"""A web server on loopback that fails in chosen ways, and also answers as an S3 service does."""

import contextlib
import hashlib
import http.server
import time
from collections import defaultdict
from urllib.parse import parse_qs, unquote, urlsplit


class Handler(http.server.BaseHTTPRequestHandler):
    def setup(self):
        super().setup()
        self.server.connections += 1
        if self.server.keeps_alive:
            self.protocol_version = "HTTP/1.1"

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        server, address = self.server, urlsplit(self.path)
        name, query = unquote(address.path).strip("/"), parse_qs(address.query)
        server.requests.append((self.command, name, self.headers.get("Authorization")))
        server.times.append(time.monotonic())
        faults = server.faults[name]
        is_hit = faults and self.command == "GET" and (faults[0] != "range" or "Range" in self.headers)
        fault = faults.pop(0) if is_hit else None
        if server.refusal_of_keys and "Authorization" in self.headers:
            status, code = server.refusal_of_keys
            self.reply(status, {}, f"<Error><Code>{code}</Code></Error>".encode())
        elif isinstance(fault, tuple):
            self.reply(*fault)
        elif fault not in (None, "cut"):
            self.reply(503 if fault == "range" else fault)
        elif name in server.redirects:
            self.reply(302, {"Location": server.redirects[name]})
        elif "list-type" in query:
            self.list_bucket(name, query.get("prefix", [""])[0], "delimiter" in query)
        elif name in server.files:
            self.send_file(name, is_cut=fault == "cut")
        else:
            self.reply(404)

    def list_bucket(self, bucket, prefix, is_shallow):
        files = {name.removeprefix(f"{bucket}/"): body for name, body in self.server.files.items()}
        entries = "".join(
            f"<Contents><Key>{key}</Key><Size>{len(body)}</Size></Contents>"
            for key, body in files.items()
            if key.startswith(prefix) and not (is_shallow and "/" in key.removeprefix(prefix))
        )
        self.reply(200, {}, f"<ListBucketResult><IsTruncated>false</IsTruncated>{entries}</ListBucketResult>".encode())

    def send_file(self, name, is_cut):
        whole = body = self.server.files[name]
        headers = {"Accept-Ranges": "bytes", "ETag": hashlib.md5(whole[:10_000] + whole[-10_000:]).hexdigest()}
        if is_range := "Range" in self.headers and self.server.gives_ranges:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            body = whole[first : last + 1]
            headers["Content-Range"] = f"bytes {first}-{first + len(body) - 1}/{len(whole)}"
            self.server.range_bytes += len(body)
            self.server.after_range()
        self.reply(206 if is_range else 200, headers | self.server.headers, body, len(body) // 2 if is_cut else None)

    def reply(self, status, headers=None, body=b"", cut_at=None):
        self.send_response(status)
        for key, value in ({"Content-Length": str(len(body))} | (headers or {})).items():
            if value is not None:
                self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            with contextlib.suppress(ConnectionError):
                self.wfile.write(body[:cut_at])

    def log_message(self, *args):
        pass


class Server(http.server.ThreadingHTTPServer):
    """Serves `files` by name on loopback, with `headers` added to each or, where they are None, taken away.

    `faults[name]` lists what the next GETs meet: a status, `cut`, `range`, or a tuple of status, headers and body.
    It also answers as a proxy does, whatever host is asked for, and passes nothing on.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.faults, self.headers, self.redirects, self.gives_ranges = {}, defaultdict(list), {}, {}, True
        self.requests, self.times, self.range_bytes = [], [], 0
        self.connections, self.keeps_alive, self.refusal_of_keys, self.after_range = 0, False, None, lambda: None
        self.url = f"http://127.0.0.1:{self.server_port}"

    def stop(self):
        self.shutdown()
        self.server_close()
