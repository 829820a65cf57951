from hypothesis import given
from hypothesis import strategies as st

from specviz.formatting import one_line, short_name


@given(st.text("ab \n\t"), st.integers(1, 12))
def test_one_line_is_the_words_or_their_start_with_an_ellipsis(text, most):
    words, line = " ".join(text.split()), one_line(text, most)
    assert len(line) <= most
    assert line == words or (len(words) > most and line[-1] == "…" and words.startswith(line[:-1]))


def test_only_the_labs_folders_are_renamed():
    assert short_name("/x/lab/test/native_mtp/") == "SmolLM2-135M as MiMo"
    assert short_name("someone/native_mtp") == "native_mtp"
