"""A scripted daemon."""

import json
import threading
import time
from collections import deque

import zmq
from bcid.simulation.sandbox import free_endpoints


class Puppet:
    """Real sockets that tell the time by themselves, and leave every other answer to the test."""

    def __init__(self):
        self.addresses, self.heard, self.offset, self.answer = free_endpoints(), [], 0.0, lambda command: None
        self.stopping, self.events = threading.Event(), deque()
        self.thread = threading.Thread(target=self.serve)
        self.thread.start()

    def close(self):
        self.stopping.set()
        self.thread.join()

    def serve(self):
        with zmq.Context() as context, context.socket(zmq.ROUTER) as router, context.socket(zmq.PUB) as events:
            for socket, address in zip((router, events), self.addresses, strict=True):
                socket.linger = 0
                socket.bind(address)
            while not self.stopping.is_set():
                while self.events:
                    event = self.events.popleft()
                    events.send_multipart([event["type"].encode(), json.dumps({"run": "one", **event}).encode()])
                if not router.poll(20):
                    events.send_multipart([b"status", b'{"type": "status", "run": "one"}'])
                    continue
                route, frame = router.recv_multipart()
                command = json.loads(frame)
                if command["type"] == "clock":
                    reply = {"ok": True, "time": time.perf_counter() + self.offset}
                else:
                    self.heard.append(command)
                    reply = self.answer(command)
                if reply:
                    router.send_multipart([route, json.dumps({**reply, "id": command["id"]}).encode()])
