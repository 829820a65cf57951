"""Whether this visitor is the app's owner, and the form that asks for the access token."""

from __future__ import annotations

import streamlit as st
from streamlit import config, runtime

from specviz import access
from specviz.errors import InputError
from specviz.ui import text

_SIGNED_IN, _DIRECT, _GUESS, _REFUSED = "signed_in", "direct", "access_token", "token_refused"


def is_owner() -> bool:
    try:
        if access.token():
            return bool(st.session_state.get(_SIGNED_IN))
    except InputError:
        return False
    return access.is_loopback(st.get_option("server.address")) and _came_directly()


def _came_directly() -> bool:
    if not runtime.exists() or config.get_option("global.appTest"):
        return not st.context.headers or access.is_direct(st.context.headers)
    # A script can outlive its connection. It then has no headers, and keeps its last standing.
    if headers := st.context.headers:
        st.session_state[_DIRECT] = access.is_direct(headers)
    return bool(st.session_state.get(_DIRECT))


def _check_guess() -> None:
    guess, st.session_state[_GUESS] = st.session_state[_GUESS], ""
    accepted = access.is_token(guess)
    st.session_state[_SIGNED_IN], st.session_state[_REFUSED] = accepted, not accepted


def admitted() -> bool:
    """Whether the visitor may see the app. If not, this draws the form for the token."""
    with text.showing_errors():
        if access.token() is None or is_owner():
            return True
        _form()
    return False


def _form() -> None:
    text.headline("This specviz asks for its access token.")
    with st.form("sign_in", width=520):
        st.text_input("Access token", type="password", autocomplete="current-password", key=_GUESS)
        st.form_submit_button("Sign in", type="primary", on_click=_check_guess)
        if st.session_state.get(_REFUSED):
            text.notice("That is not the token. Check it, and try again.", "error")
        text.fine(f"It is the value of {access.TOKEN_VARIABLE} where the app was started.")
