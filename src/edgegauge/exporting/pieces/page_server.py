"""Serves the page in this folder on this machine: python example.py [PORT]

Your own server must send the same two headers, or the page gets only one thread.
"""

import contextlib
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(SimpleHTTPRequestHandler):
    def end_headers(self) -> None:
        self.send_header("Cross-Origin-Opener-Policy", "same-origin")
        self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        super().end_headers()


if __name__ == "__main__":
    Handler.extensions_map |= {".mjs": "text/javascript", ".js": "text/javascript"}
    port = int(sys.argv[1]) if sys.argv[1:] else 0
    server = ThreadingHTTPServer(
        ("127.0.0.1", port), partial(Handler, directory=str(Path(__file__).parent))
    )
    print(f"Open http://127.0.0.1:{server.server_port}/", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()
