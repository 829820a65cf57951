"""The app without a browser, and what its pages show."""

import re
from html import unescape

from streamlit.testing.v1 import AppTest

from specviz import paths
from specviz.library import imports, saved_runs
from specviz.runs.files import parse_file
from specviz.trace.model import Trace


def upload(data, name):
    """Adds a file to the library as a page does, and returns its key."""
    data = data.encode() if isinstance(data, str) else data
    content = parse_file(data, name)
    if isinstance(content, Trace):
        return saved_runs.add(data, name)
    return imports.add(imports.stored_form(data, name, content), name)


def opened(page, **address):
    app = AppTest.from_file(str(paths.app_root() / "app.py"), default_timeout=120)
    app.query_params.update(address)
    app.switch_page(f"pages/{page}.py").run()
    assert not app.exception
    return app


def said(app):
    return unescape(re.sub("<[^>]*>", "", " ".join(one.proto.body for one in app.get("html"))))


def last_table(app):
    """The rows of the page's last table, each by its headings."""
    html = [one.proto.body for one in app.get("html") if "<table>" in one.proto.body][-1]
    head, *rows = (re.findall("<t[hd]>(.*?)</t[hd]>", row) for row in html.split("<tr>")[1:])
    return [dict(zip(head, map(unescape, row), strict=True)) for row in rows]
