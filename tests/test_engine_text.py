"""The small parsers of the engine package: commands, addresses, logs, metrics and secrets."""

import subprocess

import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st

from specviz import redaction
from specviz.engine import environment, startup_log
from specviz.engine.completions import request_body
from specviz.engine.endpoint import attach
from specviz.engine.installation import Installation
from specviz.engine.metrics import parse_counters
from specviz.engine.spec import make_spec, parse_command
from specviz.errors import InputError
from specviz.prompts import Prompt, Sampling

awkward = st.text(st.sampled_from(list("ab '\"$`;|&()\\*{}é\n")), min_size=1)


@given(awkward, awkward, awkward, st.integers(1, 16))
def test_a_command_reads_back_as_the_spec_that_it_came_from(model, draft, value, n):
    spec = make_spec(
        model=model, method="eagle3", draft=draft, n=n, flags=["--x", value], env={"A": value}
    )
    assert parse_command(spec.command()) == spec


def test_a_shell_gets_each_word_of_a_command_as_text(tmp_path):
    spec = make_spec(model="$(touch hit); `touch hit`", method="ngram", flags=["--x", "a'b c"])
    script = "vllm() { printf '%s\\n' \"$@\"; }\n" + spec.command()
    words = subprocess.check_output(["sh", "-c", script], text=True, cwd=tmp_path).splitlines()
    assert words == ["serve", *spec.serve_args()]
    assert not list(tmp_path.iterdir())


@given(st.text())
def test_any_text_is_a_spec_or_a_clear_error(text):
    try:
        assert parse_command(f"vllm serve m {text}").model == "m"
    except InputError as error:
        assert str(error)


def test_a_speculative_config_among_the_flags_names_the_method():
    spec = parse_command(
        "vllm serve m -sc.method mtp --speculative_config.num_speculative_tokens=2"
    )
    assert (spec.method, spec.n, spec.flags) == ("native_mtp", 2, ())
    with pytest.raises(InputError, match="single quotes"):
        parse_command('vllm serve m --speculative-config {"method": "ngram"}')


def test_cpu_defaults_yield_to_the_user_and_a_gpu_gets_none():
    spec = make_spec(model="m", flags=["--max_model_len=99", "--no-enforce-eager"])
    fitted = environment.for_machine(spec, Installation("python", "0.32.0+cpu"))
    assert (fitted.flag("--max-model-len"), fitted.flag("--enforce-eager")) == ("99", None)
    assert fitted.flag("--max-num-seqs") == "8"
    assert environment.for_machine(spec, Installation("python", "0.32.0+rocm720")) == spec


def test_secrets_are_hidden_and_token_counts_are_not(monkeypatch):
    monkeypatch.setenv("MY_SERVICE_TOKEN", "inherited-secret")
    flags = ["--api-key", "one", "two", "--hf-token=three", "--max-num-batched-tokens", "512"]
    flags += ["--long-prefill-token-threshold", "7", "--served-model-name", "inherited-secret"]
    flags += ["--extra", '{"aws_secret_access_key": "four", "url": "s3://me:five@host"}']
    command = make_spec(model="m", flags=flags, env={"VLLM_API_KEY": "six"}).command()
    assert not [
        s for s in ("one", "two", "three", "four", "five", "six", "inherited") if s in command
    ]
    assert "tokens 512" in command
    assert "threshold 7" in command
    assert redaction.scrub("args: {'api_key': ['seven'], 'port': 1}").count("seven") == 0


@pytest.mark.parametrize("url", ["localhost:8000", " http://localhost:8000/v1/ "])
def test_an_address_as_people_type_it(url):
    assert attach(url).url == "http://localhost:8000"


@pytest.mark.parametrize(
    "url", ["", "ftp://localhost", "http://localhost:x", "http://a:b@localhost"]
)
def test_an_address_that_is_none(url):
    with pytest.raises(InputError):
        attach(url)


@given(st.lists(st.lists(st.integers(0, 10**9), min_size=3, max_size=3), min_size=1, max_size=4))
def test_counters_are_summed_over_engines(engines):
    lines = ['vllm:spec_decode_num_drafts_created{engine="0"} 1.7e9']
    for engine, (rounds, first, second) in enumerate(engines):
        lines.append(f'vllm:spec_decode_num_drafts_total{{engine="{engine}"}} {float(rounds)}')
        for position, value in enumerate((first, second)):
            labels = f'{{engine="{engine}",position="{position}"}}'
            lines.append(f"vllm:spec_decode_num_accepted_tokens_per_pos_total{labels} {value}")
    counters = parse_counters("\n".join(lines))
    assert [counters.rounds, *counters.accepted_at] == list(map(sum, zip(*engines, strict=True)))
    assert parse_counters("vllm:generation_tokens_total 3") is None


FAILED_START = """\
Traceback (most recent call last):
ModuleNotFoundError: No module named 'optional'
(APIServer pid=1) WARNING 01-01 10:00:00 [a.py:1] ImportError: an optional package
(EngineCore pid=2) ERROR 01-01 10:00:09 [core.py:9] Traceback (most recent call last):
(EngineCore pid=2) ERROR 01-01 10:00:09 [core.py:9] KeyError: 'x'
(EngineCore pid=2) ERROR 01-01 10:00:09 [core.py:9] During handling of the above exception, another
(EngineCore pid=2) ERROR 01-01 10:00:09 [core.py:9] Traceback (most recent call last):
(EngineCore pid=2) ERROR 01-01 10:00:09 [core.py:9] torch.OutOfMemoryError: HIP out of memory.
(APIServer pid=1) Traceback (most recent call last):
(APIServer pid=1) RuntimeError: Engine core initialization failed. See root cause above.
"""


def test_the_cause_of_a_failed_start_is_the_first_real_error():
    assert startup_log.explain(FAILED_START, 1).startswith(
        "OutOfMemoryError: HIP out of memory. Lower --max-model-len"
    )
    unlogged = "ImportError: optional\nTraceback (most recent call last):\nValueError: bad length"
    assert startup_log.explain(unlogged, 1) == "ValueError: bad length"
    assert "lack of memory" in startup_log.explain("", 137)


def test_a_temporary_folder_too_deep_for_a_socket_is_given_its_fix():
    with zmq.Context().socket(zmq.PULL) as socket, pytest.raises(zmq.ZMQError) as refused:
        socket.bind("ipc:///" + "deep/" * 30)
    log = f"Traceback (most recent call last):\nzmq.error.ZMQError: {refused.value}"
    assert "Set VLLM_RPC_BASE_PATH" in startup_log.explain(log, 1)


@given(st.text())
def test_any_log_has_an_explanation(log):
    assert startup_log.explain(log, 1)


@pytest.mark.parametrize(("thinking", "mode"), [(True, "enabled"), (False, "disabled")])
def test_thinking_is_switched_under_every_templates_name(thinking, mode):
    body = request_body(Prompt(turns=("Hi",)), [], Sampling(thinking=thinking))
    switches = {"enable_thinking": thinking, "thinking": thinking, "thinking_mode": mode}
    assert body["chat_template_kwargs"] == switches
