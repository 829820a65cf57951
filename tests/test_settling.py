"""`settle`, on a script that does the things after which Streamlit's own state says too little."""

import sys

import pytest

from tests.browser import running_app, settle

pytestmark = pytest.mark.browser

SCRIPT = """
import time
import streamlit as st

def count():
    time.sleep(0.3)
    st.session_state["runs"] = st.session_state.get("runs", 0) + 1

if st.button("Run twice", on_click=count):
    st.rerun()
if st.file_uploader("File"):
    time.sleep(0.3)
    st.text("uploaded")
st.text(f"{st.session_state.get('runs', 0)} clicks")
"""
# Takes the place of `specviz app`, whose last argument is the port.
SERVE = """
import sys
from streamlit.web import cli
cli.main(["run", sys.argv[1], "--server.headless=true", "--server.port", sys.argv[-1]])
"""


def test_what_a_rerun_draws_is_there_without_further_waiting(page, tmp_path):
    def texts():
        settle(page)
        return page.get_by_test_id("stText").all_text_contents()

    (tmp_path / "slow.py").write_text(SCRIPT)
    env = {"STREAMLIT_SERVER_ADDRESS": "127.0.0.1", "STREAMLIT_BROWSER_GATHER_USAGE_STATS": "false"}
    with running_app(tmp_path / "slow.py", program=(sys.executable, "-c", SERVE), env=env) as app:
        page.goto(app.url)
        assert texts() == ["0 clicks"]
        page.get_by_role("button", name="Run twice").click()
        assert texts() == ["1 clicks"]
        upload = {"name": "a.txt", "mimeType": "text/plain", "buffer": b"a" * 10**6}
        page.locator("input[type=file]").set_input_files(upload)
        assert texts() == ["uploaded", "1 clicks"]
