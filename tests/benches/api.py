"""Times `api add` on GitHub's spec, and calls against a loopback mock beside those of an API with one route.

Usage: python3 tests/benches/api.py PORTCULLIS SPEC
"""

import http.server
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

PATH = "/repos/a/b/issues"


class Mock(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_GET(self):
        self.send_response(200)
        self.send_header("content-length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    def log_message(self, *_):
        pass


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class World:
    """A temporary home with one API in it, under a read-only block."""

    def __init__(self, program, home, spec, base):
        (home / "project").mkdir(parents=True)
        (home / "project/file").write_text("text")
        self.program = program
        self.options = {"cwd": home / "project", "env": {"HOME": str(home)}, "text": True}
        self.run("approvals", "approve", "--install", json.loads(self.run("inspect", "api", "--json"))["sha256"])
        self.added = self.timed("api", "add", "gh", "--spec", spec, "--base-url", base, "--read-only")

    def run(self, *args):
        return subprocess.check_output([self.program, *args], stdin=subprocess.DEVNULL, **self.options)

    def timed(self, *args):
        """Wall and CPU seconds."""
        cpu, start = children_cpu(), time.perf_counter()
        self.run(*args)
        return time.perf_counter() - start, children_cpu() - cpu

    def serve(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 1}
        self.server = subprocess.Popen([self.program, "serve"], **pipes, **self.options)
        client = {"name": "bench", "version": "1"}
        self.request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=self.server.stdin)

    def request(self, method, **params):
        start = time.perf_counter()
        print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=self.server.stdin)
        response = json.loads(self.server.stdout.readline())
        assert not response["result"].get("isError"), response
        return (time.perf_counter() - start,)


def report(what, worlds, rounds, measure):
    """The worlds take turns, so that a busy machine slows them alike."""
    samples = [[measure(world, turn) for world in worlds] for turn in range(rounds)]
    medians = ([statistics.median(kind) for kind in zip(*own)] for own in zip(*samples))
    print(f"{what:32}", *(f"{' / '.join(f'{1e3 * median:.2f}' for median in own):>22}" for own in medians))


def main(program, spec):
    mock = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Mock)
    threading.Thread(target=mock.serve_forever, daemon=True).start()
    base = f"http://127.0.0.1:{mock.server_port}"
    with tempfile.TemporaryDirectory() as top:
        small = Path(top, "small.json")
        small.write_text(json.dumps({"openapi": "3.0.0", "paths": {"/repos/{o}/{r}/issues": {"get": {}}}}))
        worlds = [World(program, Path(top, name), file, base) for name, file in [("one", small), ("all", spec)]]
        print(f"{'Median ms, wall / CPU':32} {'one route':>22} {'the spec':>22}")
        report("api add", worlds, 1, lambda world, _: world.added)
        for call in [("gh_get", f"path={PATH}"), ("files_read", "path=file"), ("gh_routes", "query=list issues")]:
            report(f"portcullis call {call[0]}", worlds, 41, lambda world, _, c=call: world.timed("call", *c))
        for world in worlds:
            world.serve()

        def get(world, turn):
            return world.request("tools/call", name="gh_get", arguments={"path": f"/repos/a/{turn}/issues"})

        report("gh_get over MCP", worlds, 301, get)
        for world in worlds:
            world.server.communicate()


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:3]))
