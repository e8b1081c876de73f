"""A real JupyterLab on loopback and a real browser.

def test_something(notebook):
    notebook.run("wf.show()")                    # Adds a cell, runs it and waits. An exception fails the test.
    notebook.page.get_by_text("Run").click()     # Playwright's page.
    assert notebook.value("len(wf.nodes)") == 5  # Asks the kernel.

Tests run in Chromium and JupyterLab. Those marked `front_ends` can also run in Firefox and in Jupyter Notebook 7:
`front_ends(lean=True)` always does so once, and `pytest tests/browser --all-front-ends` tries every pair.
"""

import ast
import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
import urllib.request
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.version import Version
from playwright.sync_api import expect, sync_playwright

from tests.ports import free_port

PATIENCE = 90  # Seconds. The machine may be busy.
LAB_OPTIONS = [
    "--allow-root",
    "--LabApp.expose_app_in_browser=True",
    "--JupyterNotebookApp.expose_app_in_browser=True",
    "--LabApp.extension_manager=readonly",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]
_KERNEL = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
_FRONT_ENDS = ["chromium-lab", "firefox-notebook", "chromium-notebook", "firefox-lab"]


def pytest_addoption(parser):
    parser.addoption("--all-front-ends", action="store_true", help="use both browsers, with Lab and with Notebook")


def pytest_configure(config):
    config.addinivalue_line("markers", "front_ends(lean=False): it can run in Firefox and in Jupyter Notebook too")


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("front_ends"):
        count = None if metafunc.config.getoption("--all-front-ends", False) else 2 if marker.kwargs.get("lean") else 1
        metafunc.parametrize("front_end", _FRONT_ENDS[:count], indirect=True)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker(pytest.mark.timeout(4 * PATIENCE))


class Notebook:
    """An open notebook with a kernel of its own.

    Attributes:
        page: Playwright's page.
        folder: The kernel's working folder.
        requests: Every URL that the page has asked for.
    """

    def __init__(self, page, folder):
        self.page = page
        self.folder = folder
        self.requests = []
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("websocket", lambda channel: self.requests.append(channel.url))

    def open(self, url, cells=()):
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        content = {"cells": list(cells), "metadata": {"kernelspec": kernel}, "nbformat": 4, "nbformat_minor": 4}
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "analysis.ipynb").write_text(json.dumps(content), encoding="utf-8")
        self.url = f"{url}/analysis.ipynb?reset"
        self.reload()

    def reload(self):
        """Load the page again. It shows what was saved, with the same kernel if that still runs."""
        self.page.goto(self.url)
        self.page.wait_for_function(f"{_KERNEL}?.status == 'idle'")
        self.page.evaluate("async () => { await jupyterapp.restored; jupyterapp.shell.collapseLeft() }")

    def run(self, code, wait=True):
        """Run code in a new last cell, and return a locator of the cell's output."""
        number = self.page.evaluate(
            """async ([source, wait]) => {
                const notebook = jupyterapp.shell.currentWidget.content, cells = notebook.model.sharedModel;
                if (cells.cells.at(-1).source) cells.addCell({cell_type: "code", metadata: {trusted: true}});
                cells.cells.at(-1).source = source;
                notebook.activeCellIndex = cells.cells.length - 1;
                const running = jupyterapp.commands.execute("notebook:run-cell");
                if (wait) await running;
                const error = cells.cells.at(-1).outputs.find(output => output.output_type == "error");
                if (error) throw Error(error.traceback.join("\\n"));
                return cells.cells.length - 1;
            }""",
            [code, wait],
        )
        return self.page.locator(".jp-Notebook .jp-Cell").nth(number).locator(".jp-OutputArea")

    def value(self, expression):
        """The value of an expression in the kernel. Its repr must be a Python literal."""
        reply = self.page.evaluate(
            f"""async value => {{
                const request = {_KERNEL}.requestExecute({{code: "", silent: true, user_expressions: {{value}}}});
                return (await request.done).content.user_expressions.value;
            }}""",
            f"repr({expression})",
        )
        assert reply["status"] == "ok", "\n".join(reply["traceback"])
        return ast.literal_eval(ast.literal_eval(reply["data"]["text/plain"]))

    def saved(self):
        """The text of the notebook's file."""
        return (self.folder / "analysis.ipynb").read_text(encoding="utf-8")

    def set_theme(self, name):
        """`name` is "Light" or "Dark". The next notebook is light again."""
        command = "theme => jupyterapp.commands.execute('apputils:change-theme', {theme})"
        self.page.evaluate(command, f"JupyterLab {name}")
        self.page.wait_for_selector(f"body[data-jp-theme-name='JupyterLab {name}']", state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def close(self):
        self.page.evaluate("() => jupyterapp.serviceManager.sessions.shutdownAll()")


class Servers:
    """Starts Jupyter's programs on loopback, with throwaway settings."""

    lab_options = LAB_OPTIONS

    def __init__(self, home):
        self.home = home
        folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTERLAB_WORKSPACES_DIR")
        self.environment = {name: str(home / name) for name in (*folders, "IPYTHONDIR")}
        self.environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self.environment["PYTHONPATH"] = str(Path(__file__).parents[2])
        self.settings = home / "JUPYTER_CONFIG_DIR" / "lab" / "user-settings" / "@jupyterlab"
        quiet = {"disabledExtensions": {"@jupyterlab/apputils-extension:announcements": True}}
        _write_json(home / "JUPYTER_CONFIG_DIR" / "labconfig" / "page_config.json", quiet)

    def reset_settings(self):
        _write_json(self.settings / "notebook-extension" / "tracker.jupyterlab-settings", {"windowingMode": "none"})
        _write_json(self.settings / "apputils-extension" / "themes.jupyterlab-settings", {})

    @contextlib.contextmanager
    def serving(self, module, options, health_url):
        log = self.home / f"{module}.log"
        with log.open("w") as output:
            command, environment = [sys.executable, "-m", module, *options], os.environ | self.environment
            process = subprocess.Popen(command, cwd=self.home, env=environment, stdout=output, stderr=output)
        try:
            deadline = time.monotonic() + PATIENCE
            while not _answers(health_url):
                assert process.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield
        finally:
            process.terminate()
            process.wait(PATIENCE)

    @contextlib.contextmanager
    def serving_lab(self):
        """Gives the URL and the token of a JupyterLab. The benchmarks of the views use it too."""
        port, token = free_port(), secrets.token_hex()
        url = f"http://127.0.0.1:{port}"
        options = ["--no-browser", "--ip=127.0.0.1", f"--port={port}", f"--IdentityProvider.token={token}"]
        with self.serving("jupyterlab", [*options, *LAB_OPTIONS], f"{url}/api"):
            yield url, token


def _write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content), encoding="utf-8")


def _answers(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5):
            return True
    except urllib.error.HTTPError as error:
        error.close()
        return False
    except OSError:
        return False


@pytest.fixture(scope="module")
def front_end(request):
    """The names of a browser and of a Jupyter application."""
    return getattr(request, "param", _FRONT_ENDS[0]).split("-")


@pytest.fixture(scope="module")
def browser(require, front_end):
    """Playwright keeps an event loop running, which the tests of other modules must not see."""
    name = front_end[0]
    program = shutil.which(name) or shutil.which(f"{name}-esr")
    require(program, f"{name} is not installed")
    require(name != "firefox" or Version(version("playwright")) < Version("1.64"), "Firefox needs playwright<1.64")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        # That channel drives a stock Firefox, over WebDriver BiDi.
        yield playwright[name].launch(executable_path=program, channel="moz-firefox" if name == "firefox" else None)


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    return Servers(tmp_path_factory.mktemp("jupyter"))


@pytest.fixture(scope="module")
def context(browser):
    """One context keeps Lab's scripts in the cache from test to test. Its window is a laptop's."""
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(PATIENCE * 1000)
        yield context


@pytest.fixture(scope="session")
def lab_and_token(servers):
    with servers.serving_lab() as (url, token):
        yield url, token


@pytest.fixture(scope="module")
def lab(context, lab_and_token):
    """The URL of a JupyterLab that the browser is logged in to."""
    url, token = lab_and_token
    context.request.get(f"{url}/lab?token={token}")
    return url


@pytest.fixture
def open_notebook(context, servers):
    """`open_notebook(url, folder, cells=())` opens a notebook in the folder that a Lab shows at `url`."""
    with contextlib.ExitStack() as stack:

        def open_notebook(url, folder, cells=()):
            servers.reset_settings()
            notebook = Notebook(stack.enter_context(context.new_page()), folder)
            notebook.open(url, cells)
            stack.callback(notebook.close)
            return notebook

        yield open_notebook


@pytest.fixture
def tree(lab, front_end):
    """The URL under which the application opens the server's files."""
    return f"{lab}/lab/tree" if front_end[1] == "lab" else f"{lab}/notebooks"


@pytest.fixture
def notebook(open_notebook, tree, servers):
    """An empty notebook in an empty folder."""
    name = secrets.token_hex(4)
    return open_notebook(f"{tree}/{name}", servers.home / name)
