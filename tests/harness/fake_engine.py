"""A stand-in for the Docker Engine API, for the misbehaviour that a real daemon will not show on demand."""

import contextlib
import json
import re
import socketserver
import threading
import time


class FakeEngine(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, path, versions=("1.24", "1.41")):
        super().__init__(str(path), Handler)
        self.versions = versions
        self.containers = {}
        self.listeners = []
        self.misbehave = None
        self.delay_s = 0
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.misbehave = None
        self.shutdown()
        self.server_close()

    def add(self, container_id, name, labels=None, started="2027-01-01T00:00:00.5Z"):
        config = {"Image": "example:1", "Labels": labels}
        self.containers[container_id] = {
            "Name": f"/{name}",
            "Config": config,
            "State": {"Running": True, "StartedAt": started},
        }

    def announce(self, action, container_id):
        line = json.dumps({"Type": "container", "Action": action, "Actor": {"ID": container_id}}).encode() + b"\n"
        for stream in self.listeners:
            stream.write(b"%x\r\n%s\r\n" % (len(line), line))


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError, IndexError):
            target = self.rfile.readline().decode().split()[1]
            while self.rfile.readline().strip():
                pass
            if self.server.misbehave:
                self.server.misbehave(self)
            else:
                self.route(*re.fullmatch(r"(?:/v([\d.]+))?(/.*)", target).groups())

    def route(self, version, path):
        lowest, highest = self.server.versions
        if path == "/_ping":
            self.reply(200, "OK")
        elif not version or not lowest <= version <= highest:
            self.reply(400, {"message": "unsupported version"})
        elif path.startswith("/events"):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
            self.server.listeners.append(self.wfile)
            self.rfile.read()
            self.server.listeners.remove(self.wfile)
        else:
            time.sleep(self.server.delay_s)
            found = self.server.containers.get(path.split("/")[2])
            self.reply(200 if found else 404, found)

    def reply(self, status, content):
        body = json.dumps(content).encode()
        head = f"HTTP/1.1 {status} X\r\nApi-Version: {self.server.versions[1]}\r\nContent-Length: {len(body)}\r\n\r\n"
        self.wfile.write(head.encode() + body)
