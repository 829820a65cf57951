import pytest
import streamlit as st


@pytest.fixture(autouse=True)
def _own_library_and_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SPECVIZ_DATA", str(tmp_path / "data"))
    # Streamlit reads its config once, from the current folder. Without it the app is a viewer.
    st.get_option("server.address")
    monkeypatch.chdir(tmp_path)
