"""A stand-in for a Confluent schema registry: the part of its REST API that clients here use."""

import json
import ssl
import threading
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import UUID


class Registry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas, self.subjects, self.requests = [], set(), []
        self.login = None
        self.down = False
        self.failures = []
        """Statuses and bodies, to be given before any true answer."""

    def add(self, schema):
        if schema not in self.schemas:
            self.schemas.append(schema)
        return self.schemas.index(schema) + 1

    def answer(self, method, path, body):
        match method, path.partition("?")[0].strip("/").split("/"):
            case "GET", ["subjects"]:
                return 200, sorted(self.subjects)
            case "POST", ["subjects", subject, "versions"]:
                self.subjects.add(subject)
                number = self.add(json.loads(body)["schema"])
                return 200, {"id": number, "guid": str(UUID(int=number))}
            case "GET", ["schemas", "guids", guid]:
                return self.answer(method, f"schemas/ids/{UUID(guid).int}", body)
            case "GET", ["schemas", "ids", number]:
                if 0 < int(number) <= len(self.schemas):
                    return 200, {"schema": self.schemas[int(number) - 1]}
                return 404, {"error_code": 40403, "message": "Schema not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, body = self.server, self.rfile.read(int(self.headers["Content-Length"] or 0))
        registry.requests.append(f"{self.command} {self.path}")
        wanted = registry.login and f"Basic {b64encode(registry.login.encode()).decode()}"
        if self.headers["Authorization"] != wanted:
            status, answer = 401, {"error_code": 401, "message": "Unauthorized"}
        elif registry.down:
            status, answer = 503, b"no healthy upstream"
        elif registry.failures:
            status, answer = registry.failures.pop(0)
        else:
            status, answer = registry.answer(self.command, self.path, body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serving(certificate=None):
    with Registry() as registry:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            registry.socket = context.wrap_socket(registry.socket, server_side=True)
            registry.url = registry.url.replace("http", "https")
        threading.Thread(target=registry.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield registry
        finally:
            registry.shutdown()
