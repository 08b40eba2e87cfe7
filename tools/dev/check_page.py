"""check_page.py FOLDER: opens the web example in headless Chromium, and holds the curve that it draws against
the one that its points came from."""

import functools
import math
import os
import re
import subprocess
import sys
import tempfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


def final_page(folder: str) -> str:
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
                 "--disable-background-networking", "--disable-component-update", f"--user-data-dir={profile}",
                 "--virtual-time-budget=60000", "--dump-dom"] + ["--no-sandbox"] * (os.geteuid() == 0)
        return subprocess.run(["chromium", *flags, f"http://127.0.0.1:{server.server_port}/"], check=True,
                              capture_output=True, text=True, timeout=300).stdout


def main(folder: str) -> int:
    page = final_page(folder)
    drawn = "".join(re.findall(r'<polyline points="([^"]*)"', page))
    errors = [abs(float(y) - 0.4 * math.sin(6 * float(x))) for x, y in re.findall(r"(\S+),(\S+)", drawn)]
    print(*re.findall(r'<p id="status">(.*?)</p>', page))
    print(f"the curve has {len(errors)} points, at most {max(errors, default=math.inf):.3f} from the true one")
    return 0 if len(errors) == 200 and all(error < 0.1 for error in errors) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
