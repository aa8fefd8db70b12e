"""A loopback TCP proxy that makes a server seem far away."""

import queue
import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress


def carry(source: socket.socket, target: socket.socket, delay: float) -> None:
    """Delivers each chunk `delay` after it came. Chunks travel together, so bandwidth is not limited."""
    in_flight: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def receive() -> None:
        with suppress(OSError):
            while chunk := source.recv(1 << 16):
                in_flight.put((time.monotonic() + delay, chunk))
        in_flight.put((time.monotonic() + delay, b""))

    threading.Thread(target=receive, daemon=True).start()
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while True:
            due, chunk = in_flight.get()
            time.sleep(max(0, due - time.monotonic()))
            if not chunk:
                return target.shutdown(socket.SHUT_WR)
            target.sendall(chunk)


@contextmanager
def slow_link(port: int, round_trip: float) -> Iterator[int]:
    """Gives a port that leads to `port`, with `round_trip` seconds added to each exchange."""

    class Link(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            # Over a real distance, TCP's own handshake takes a round trip too.
            time.sleep(round_trip)
            with socket.create_connection(("127.0.0.1", port)) as server:
                outward = threading.Thread(target=carry, args=[self.request, server, round_trip / 2], daemon=True)
                outward.start()
                carry(server, self.request, round_trip / 2)
                outward.join()

    class Proxy(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = socket.SOMAXCONN

    with Proxy(("127.0.0.1", 0), Link) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy.server_address[1]
        finally:
            proxy.shutdown()
