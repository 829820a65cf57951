"""A speculative config inside the files that people launch servers with."""

import json

import pytest

from specviz.errors import InputError
from tests.imports.made import one, runs_of

ESCAPED = r'"{\"method\": \"mtp\", \"num_speculative_tokens\": $K}"'
SERVE = f"vllm serve org/target --speculative-config {ESCAPED}\n"
SCRIPTS = {
    "a value": f"K=2\n{SERVE}",
    "on one line": f"export K=2; {SERVE}",
    "a default": 'K="${K:-2}"\n' + SERVE,
    "an argument's default": 'K=${1:-${DEPTH:-"2"}}\n' + SERVE,
    "an assigning default": ': "${K:=2}"\n' + SERVE,
    "a default in place": SERVE.replace("$K", "${DEPTH:-2}"),
    "options that override": 'K=2\ncase $1 in\n-k) K="$2";;\n--deep) K=5;;\nesac\n' + SERVE,
    "one branch": f"if deep; then\nK=5\necho $K\nelse\nK=2\n{SERVE}fi\n",
    "old settings in comments": f"#K=9\n# {SERVE.replace('$K', '7')}K=2\n{SERVE}",
    "spliced quotes": """K=2 M=mtp
vllm serve org/target -sc '{"method":"'"$M"'","num_speculative_tokens":'"${K}"'}'""",
    "a config in a variable": f"""set -eu
MODEL=${{MODEL:-org/target}}
K=2
SPEC={ESCAPED}
echo "vllm serve on port $PORT with $SPEC"
args=(--port "$PORT")
if [[ $K -gt 0 ]]; then
  args+=(--speculative-config "$SPEC")
fi
exec vllm serve "$MODEL" "${{args[@]}}"
""",
    "optional extras": "K=2\n" + SERVE.replace("$K", "$K${MORE:+,$MORE}"),
    "flags": 'K=2\nvllm serve org/target --spec-method mtp -sc.num_speculative_tokens "$K"',
    "compose": """services:
  llm:
    image: vllm/vllm-openai-rocm:latest
    command: >
      ${MODEL:-org/target} --port 8000
      --speculative-config '{"method": "mtp", "num_speculative_tokens": ${K:-2}}'
""",
    "compose with a shell": f"""services:
  llm:
    command: |
      {SERVE.replace("$K", "$$K")}
    environment:
      K: "2"
""",
    "kubernetes": """containers:
  - args:
      - --model
      - org/target
      - --speculative-config
      - '{"method": "mtp", "num_speculative_tokens": $(K)}'
    env:
      - name: K
        value: "2"
""",
    "dockerfile": f"FROM base\nARG K=2\nCMD {SERVE}",
}


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_file_that_gives_its_values_is_read(script):
    run = one(SCRIPTS[script])
    assert (run.model, run.method, run.num_speculative_tokens) == ("org/target", "native_mtp", 2)
    assert not any("repaired" in note for note in run.notes)


def test_each_command_has_the_value_of_its_own_time():
    runs = runs_of(f"K=1\n{SERVE}K=3\n{SERVE}")
    assert [(run.line, run.num_speculative_tokens) for run in runs] == [(2, 1), (4, 3)]


@pytest.mark.parametrize(
    "before",
    ["", "K=$1", "K=2\nK=$(best_k)", "for K in 1 2; do", "if a; then\nK=1\nelse\nK=2\nfi", "K=''"],
)
def test_an_n_that_the_file_does_not_settle_is_refused(before, monkeypatch):
    monkeypatch.setenv("K", "4")
    with pytest.raises(InputError, match=r"line \d: the speculative config"):
        one(f"{before}\n{SERVE}")


def test_another_setting_with_no_value_is_left_out_and_named():
    run = one(
        "K=2\n" + SERVE.replace("mtp", r"eagle3\", \"model\": \"$DIR/d").replace("$K", "$K$MORE")
    )
    assert run.speculative_config == {"method": "eagle3", "num_speculative_tokens": 2}
    assert "$MORE, model" in run.notes[-1]


def test_a_setting_that_a_condition_adds_is_not_assumed():
    before = 'K=2\nif fake; then\nMORE=\',"rejection_sample_method": "synthetic"\'\nfi\n'
    assert "rejection_sample_method" not in one(before + SERVE.replace("$K", "$K$MORE")).resolved


def test_variables_that_double_do_not_fill_the_memory():
    assert one("A=xxxxxxxx\n" + "A=$A$A$A$A\n" * 2000 + SERVE.replace("$K", "2")).method


def test_a_result_that_holds_its_config_is_one_config():
    config = {"method": "eagle3", "model": "org/d", "num_speculative_tokens": 2}
    run = one(json.dumps([{"method": "eagle3", "seconds": {"mean": 1}, "spec": config}] * 2))
    assert run.speculative_config == config
