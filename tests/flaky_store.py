"""A proxy on loopback that puts a real store's faults in front of a test's own S3 server."""

import http.client
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        proxy = self.server
        body = self.body()
        with proxy.lock:
            proxy.requests.append((self.command, self.path))
            fault = proxy.fault(self.command, self.path)
        time.sleep(proxy.latency)
        if fault == "503":
            return self.answer(503, [("Content-Length", len(_SLOW_DOWN))], _SLOW_DOWN)
        store = http.client.HTTPConnection("127.0.0.1", proxy.store_port)
        store.request(self.command, self.path, body, dict(self.headers))  # with Host, which is signed
        response = store.getresponse()
        content = response.read()
        store.close()
        own = ("transfer-encoding", "connection")
        headers = [(name, value) for name, value in response.getheaders() if name.lower() not in own]
        if response.getheader("Content-Length") is None:
            headers.append(("Content-Length", len(content)))
        self.close_connection = fault == "dropped"
        return self.answer(response.status, headers, content[: len(content) // 2] if fault else content)

    def body(self):
        """As it was sent, in chunks or not."""
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        pieces, size = [], None
        while size != 0:
            line = self.rfile.readline()
            size = int(line.partition(b";")[0], 16)
            pieces += [line, self.rfile.read(size + 2)]
        return b"".join(pieces)

    def answer(self, status, headers, content):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, store_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.store_port, self.lock = store_port, threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()

    def reset(self):
        self.latency, self.requests, self.failed = 0, [], 0
        self.fault = lambda method, path: None

    def fail(self, method, part, times=10**9, after=0, how="503"):
        """Spoil some of the requests whose path holds `part`: with a 503, or `dropped` halfway."""
        self.failed, seen = 0, []

        def fault(asked, path):
            if asked == method and part in path:
                seen.append(path)
                if after < len(seen) <= after + times:
                    self.failed += 1
                    return how
            return None

        self.fault = fault


@contextmanager
def proxying(store_port):
    with Proxy(store_port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


def s3_environment(endpoint, key="dummy", secret="dummy"):
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
