"""A loopback server that stands in for a remote service."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Server:
    url: str = ""
    requests: list[Request] = field(default_factory=list)


@contextmanager
def serving(answer):
    """`answer(request)` returns a status, a body (bytes, or else sent as JSON) and, if it likes, headers."""
    server = Server()

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            request = Request(
                self.command, self.path, self.headers, self.rfile.read(int(self.headers.get("content-length", 0)))
            )
            server.requests.append(request)
            status, body, *more = answer(request)
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in {"content-type": "application/json", "content-length": len(data), **dict(*more)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(data)

        do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = respond

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        server.url = f"http://127.0.0.1:{http.server_port}"
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            http.shutdown()
