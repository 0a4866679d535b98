"""The page in Debian's Chromium, which reaches nothing but loopback."""

import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from lab import free_port
from tools import HIVEGATE, need, wait_for

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE 127.0.0.2",
]


@contextmanager
def chromium():
    need("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_OFFLINE)
        yield browser
        browser.close()


def serve(lab, state, *options):
    """`hivegate web`, with the `url`, `link` and `secret` that it printed."""
    server = lab.start([*HIVEGATE, "web", "--state", state, "--port", str(free_port()), *options])
    wait_for(lambda: "Login" in server.output() or server.poll() is not None)
    assert server.poll() is None, server.log()
    server.link, server.url, server.secret = re.search(r"((http\S+)/login#(\S+))", server.output()).groups()
    return server
