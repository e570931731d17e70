"""Take alerts over HTTP (port 8025) and SMTP (2525) on loopback, and print each as a JSON line."""

import email
import email.policy
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import StreamRequestHandler, TCPServer

PRINTING = threading.Lock()


def show(channel: str, text: str) -> None:
    with PRINTING:
        print(json.dumps([channel, text]), flush=True)


class Http(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        show(self.path[1:], self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.send_response(200)
        self.end_headers()


class Smtp(StreamRequestHandler):
    def handle(self) -> None:
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                raw = b"".join(iter(self.rfile.readline, b".\r\n"))
                mail = email.message_from_bytes(raw, policy=email.policy.default)
                show("mail", f"{mail['Subject']}\n{mail.get_content()}".replace("\r\n", "\n"))
            self.wfile.write(b"221 bye\r\n" if line.startswith(b"QUIT") else b"250 ok\r\n")


if __name__ == "__main__":
    for server in (TCPServer(("127.0.0.1", 8025), Http), TCPServer(("127.0.0.1", 2525), Smtp)):
        threading.Thread(target=server.serve_forever, daemon=True).start()
    print("ready", flush=True)
    sys.stdin.read()
