"""The live view through a real JupyterHub, under its URL prefix."""

import importlib.util
import json
import secrets
import shutil

import pytest
from playwright.sync_api import expect

from tests.ports import free_port


@pytest.fixture
def hub(require, servers, context):
    require(importlib.util.find_spec("jupyterhub"), "jupyterhub is not installed")
    require(shutil.which("configurable-http-proxy"), "npm's configurable-http-proxy is not installed")
    public, private, proxy = (f"http://127.0.0.1:{free_port()}" for _ in range(3))
    password = secrets.token_hex()
    config = {
        "JupyterHub": {
            "bind_url": f"{public}/campus/",
            "hub_bind_url": private,
            "authenticator_class": "dummy",
            "spawner_class": "simple",
        },
        "Authenticator": {"allow_all": True},
        "DummyAuthenticator": {"password": password},
        "ConfigurableHTTPProxy": {"api_url": proxy},
        "SimpleLocalProcessSpawner": {"home_dir_template": str(servers.home / "{username}")},
        "Spawner": {"args": servers.lab_options, "environment": servers.environment, "http_timeout": 90},
    }
    (servers.home / "hub.json").write_text(json.dumps(config), encoding="utf-8")
    with servers.serving("jupyterhub", ["--config=hub.json"], f"{public}/campus/hub/api"):
        with context.new_page() as page:
            page.goto(f"{public}/campus/hub/login?next=/campus/hub/spawn")
            page.fill("#username_input", "user")
            page.fill("#password_input", password)
            page.click("#login_submit")
            page.wait_for_url("**/user/user/lab**", wait_until="commit")
        yield f"{public}/campus/"


def test_a_workflow_runs_from_its_view_on_a_hub(hub, open_notebook, servers):
    notebook = open_notebook(f"{hub}user/user/lab/tree", servers.home / "user")
    view = notebook.run("""
from bioimageflow_nb import Workflow, samples
from bioimageflow_nb.tools import Files, Threshold

with Workflow("results") as wf:
    Threshold()(image=Files()(path=samples.write_nuclei(".", 2))["path"])
wf.show()
""")
    view.get_by_role("button", name="Threshold_1").click()
    view.get_by_role("button", name="Run to here").click()
    notebook.page.wait_for_function(
        "document.querySelector('.custom-widget')._cyreg.cy.nodes('[status=\"cached\"]').length == 2"
    )
    view.get_by_role("tab", name="Results").click()
    expect(view.get_by_role("cell", name="nuclei_2.tif", exact=True)).to_be_visible()
    prefix = hub.removeprefix("http://")
    assert [url for url in notebook.requests if not url.startswith(("data:", "blob:")) and prefix not in url] == []
