"""An admission webhook that does what an object's name says, and prints the path of each call."""

import json
import ssl
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
        name, path = request["name"], self.path.split("?")[0]
        sys.stdout.write(f"called {path}\n")
        sys.stdout.flush()
        if name == "slow":
            time.sleep(0.3)
        allowed = name != "deny" or path == "/mutate"
        review = {
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "response": {"uid": request["uid"], "allowed": allowed},
        }
        self.send_response(500 if name == "break" else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


port, certificate, key = sys.argv[1:]
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(certificate, key)
server = ThreadingHTTPServer(("127.0.0.1", int(port)), Webhook)
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
