import shutil
import socket
from urllib.parse import urljoin, urlsplit

import psutil
import pytest

from tracker.errors import UsageError
from tracker.jobs import ui
from tracker.jobs.progress import Progress
from tracker.store.database import Store

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
CHROMIUM_ARGUMENTS = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip


def test_port_in_use_is_refused(synced_workspace):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        with pytest.raises(UsageError, match=f"Port {port} .* already in use.* --port"):
            synced_workspace.ui(port=port, open_browser=False)


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium")
def test_browser_compares_versions_and_ctrl_c_leaves_no_process(workspace, monkeypatch):
    playwright = pytest.importorskip("playwright.sync_api")
    speedups = [row["speedup"] for row in workspace.models()]
    run_id = workspace.models()[0]["mlflow_run_id"]
    original_children, hosts = psutil.Process().children(recursive=True), set()

    def allow_only_loopback(route):
        hosts.add(host := urlsplit(route.request.url).hostname)
        if host == "127.0.0.1":
            route.continue_()
        else:
            route.abort()

    def inspect_ui(url):
        with playwright.sync_playwright() as driver:
            browser = driver.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_ARGUMENTS)
            page = browser.new_page(viewport={"width": 1400, "height": 1000})
            page.set_default_timeout(45_000)
            page.route("**/*", allow_only_loopback)
            page.goto(url)
            for name in "version 1", "version 2":
                row = page.get_by_role("row").filter(has=page.get_by_role("link", name=name))
                row.locator("input[type=checkbox]").first.check()
            page.get_by_role("button", name="Compare").click()
            for speedup in speedups:
                cell = page.get_by_role("grid").get_by_text(f"{speedup:.4g}", exact=True)
                cell.first.wait_for(state="attached")
            page.goto(f"{url.partition('?')[0]}/{run_id}/artifacts/features.json")
            page.get_by_text("prix d'été/<b>").first.wait_for()
            assistant_url = urljoin(url, "/ajax-api/3.0/mlflow/assistant/config")
            assert page.request.get(assistant_url).status == 404
            browser.close()
        raise KeyboardInterrupt

    monkeypatch.setattr(ui.webbrowser, "open", inspect_ui)
    with pytest.raises(KeyboardInterrupt):
        ui.serve_ui(Store(workspace.path), 0, True, Progress())
    assert hosts == {"127.0.0.1"}
    assert psutil.Process().children(recursive=True) == original_children
