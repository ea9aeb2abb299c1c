"""A stand-in for an OpenAI-compatible server, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-test-0123456789abcdef"


def completion(text, finish="stop"):
    message = {"role": "assistant", "content": text}
    return 200, {"choices": [{"index": 0, "message": message, "finish_reason": finish}]}


def refusal(status, message="No."):
    return status, {"error": {"message": message}}


def as_reply(bins, why="So it seems."):
    entries = [{"name": name, "why": why, "bin": word} for name, word in bins.items()]
    return json.dumps({"columns": entries})


def names_in(request):
    return [one["name"] for one in json.loads(request["messages"][-1]["content"])["columns"]]


class StandIn(ThreadingHTTPServer):
    """It sorts each column by `bins`, or else as before. Replace `respond` to make it misbehave."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.paths, self.keys = [], [], []
        self.bins, self.why = {}, "So it seems."
        self.respond = self.sort
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def sort(self, request):
        bins = {name: self.bins.get(name, "before") for name in names_in(request)}
        return completion(as_reply(bins, self.why))

    def at_first(self, *responses):
        """Give these responses, and then behave."""
        waiting = list(responses)
        self.respond = lambda request: waiting.pop(0) if waiting else self.sort(request)

    def stop(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that has timed out is no longer there to be answered."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.paths.append(self.path)
        self.server.keys.append(self.headers["Authorization"])
        status, body = self.server.respond(request)
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
