"""The faults that real vLLM can be made to show."""

from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from specviz.cli import main
from specviz.engine.saving import SavedRecording
from specviz.engine.spec import make_spec
from specviz.errors import EngineError
from specviz.prompts import Prompt, Sampling
from tests.engines import Setup, running
from tests.faults.conftest import alive, wait_for
from tests.prepare import SMALL

pytestmark = [pytest.mark.engine, pytest.mark.matrix]


def test_a_prompt_that_is_too_long_and_then_a_killed_engine(tmp_path, capsys):
    out = tmp_path / "run.specviz"
    with running(make_spec(model=SMALL), Setup()) as engine, ThreadPoolExecutor() as pool:
        words = ["record", "--url", engine.endpoint.url, "--raw", "--prompt", "1 2 " * 600]
        assert main([*words, "-o", str(out)]) == 2
        assert "a larger --max-model-len" in capsys.readouterr().err

        # It polls once and never again, so its rounds can only come from the engine's spool.
        recording = SavedRecording(engine.endpoint, out, poll_s=600)
        sampling = Sampling(raw=True, ignore_eos=True, max_tokens=500)
        sending = pool.submit(recording.send, [Prompt(turns=("1, 2, 3,",))], sampling)
        wait_for(lambda: any(len(r["output_token_ids"]) > 12 for r in recording.rows().requests))
        processes = psutil.Process(engine.pid).children(recursive=True)
        next(p for p in processes if "EngineCor" in " ".join(p.cmdline())).kill()
        with pytest.raises(EngineError) as caught:
            sending.result()
        assert "It was killed" in str(engine.explained(caught.value))
        wait_for(lambda: not any(alive(process.pid) for process in processes), 30)
    recording.close()
    trace = recording.trace()
    assert not trace.header.finished
    # The probe writes a step a moment after it ends.
    assert len(trace.rounds) >= len(trace.request(0)["output_token_ids"]) - 2 > 10


def test_a_wrong_model_name(tmp_path, capsys):
    words = ["record", "--model", "no-such-owner/no-such-model", "--prompt", "Hi"]
    assert main([*words, "-o", str(tmp_path / "run.specviz")]) == 1
    assert "Check the model's name" in capsys.readouterr().err
