"""An OpenAI-compatible service on loopback that follows a script."""

import json
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread


def raw(status, body, **headers):
    def respond(request):
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        request.send_response(status)
        defaults = {"Content-Type": "application/json", "Content-Length": len(content)}
        for name, text in {**defaults, **headers}.items():
            request.send_header(name.replace("_", "-"), str(text))
        request.end_headers()
        request.wfile.write(content)

    return respond


def says(text, finish="stop", read=900, **choice):
    choice = {"message": {"content": text}, "finish_reason": finish, **choice}
    return raw(200, {"choices": [choice], "usage": {"prompt_tokens": read, "completion_tokens": 7}})


def error(status, message, **headers):
    return raw(status, {"error": {"message": message}}, **headers)


def hang(request):
    request.server.closing.wait()


def trickle(request):
    raw(200, "", **{"Content-Length": 10**6})(request)
    while not request.server.closing.wait(0.1):
        request.wfile.write(b" ")


class _Request(BaseHTTPRequestHandler):
    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        self.time, service = time.monotonic(), self.server
        service.requests.append(self)
        script = service.routes.get(self.path) or service.script
        with suppress(ConnectionError):
            (script.pop(0) if len(script) > 1 else script[0])(self)

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


class Service(ThreadingHTTPServer):
    """The script's last entry repeats."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Request)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.routes, self.requests, self.closing = [says("")], {}, [], Event()
        Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *failure):
        self.closing.set()
        self.shutdown()
        super().__exit__(*failure)
