import pytest
from hypothesis import given
from hypothesis import strategies as st

from specviz.engine import gpus
from specviz.engine.gpus import CUDA, HIP, ROCR, Gpu, needed
from specviz.engine.spec import make_spec
from specviz.engine.sweep.devices import Pool, usable
from specviz.engine.sweep.measuring import placed
from specviz.errors import EngineError, InputError

EIGHT = [str(number) for number in range(8)]


def spec(*flags, **env):
    return make_spec(model="org/target", flags=flags, env=env)


@given(st.lists(st.tuples(st.sampled_from([1, 2, 4, 8]), st.booleans())))
def test_no_device_is_ever_given_twice(steps):
    pool, held = Pool(EIGHT, "amd"), {}
    for number, (size, release_oldest) in enumerate(steps):
        if release_oldest and held:
            pool.release(oldest := next(iter(held)))
            del held[oldest]
        in_use = [device for devices in held.values() for device in devices]
        on = pool.take(str(number), spec("-tp", str(size)))
        assert (on is not None) == (len(in_use) + size <= 8)
        if on is not None:
            held[str(number)] = on[HIP].split(",")
            assert on[HIP] == on[CUDA]
            assert len(set(held[str(number)]) - set(in_use)) == size


def test_parallel_sizes_multiply():
    assert needed(spec("-tp", "2", "--pipeline_parallel_size=2", "-dp", "3")) == 12


@pytest.mark.parametrize("pool", [Pool(), Pool(EIGHT, most=1)])
def test_one_at_a_time_without_gpus_or_when_asked(pool):
    assert pool.take("a", spec()) is not None
    assert pool.take("b", spec()) is None
    assert pool.lanes([spec(), spec()]) == 1


@pytest.mark.parametrize("own", [spec(**{CUDA: "3"}), spec("--device-ids", "2,3", "-tp", "2")])
def test_an_engine_that_names_its_own_devices_runs_alone_on_them(own):
    pool = Pool(EIGHT, "nvidia")
    assert pool.take("a", own) == {}
    assert pool.take("b", spec()) is None
    pool.release("a")
    assert pool.take("b", spec()) == {CUDA: "0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


@pytest.mark.parametrize(
    ("flags", "taken"),
    [("-tp 2", "45"), ("--device-ids 3,1", "57"), ("--device_ids=GPU-6", "6"), ("-dp 16", "4567")],
)
def test_the_gpus_that_an_engine_takes_are_counted_among_the_visible_ones(flags, taken):
    visible = [Gpu(number, uuid=f"GPU-{number}") for number in "4567"]
    assert "".join(gpu.id for gpu in gpus.taken_by(spec(*flags.split()), visible)) == taken


def test_a_launch_gets_its_devices_and_no_address_of_the_users():
    launched = placed(spec("--host", "0.0.0.0", "--seed", "1", "--port=8000"), {HIP: "2"})
    assert (launched.flags, launched.env) == (("--seed", "1"), {HIP: "2"})


def test_a_busy_gpu_is_used_only_when_named():
    seen = gpus.parse_nvidia("0, GPU-a, 70000, 0\n1, GPU-b, 4, 0\n2, GPU-c, 500, 97\n")
    assert usable(seen, None, {}) == ["1"]
    assert usable(seen, "0,2", {}) == ["0", "2"]
    with pytest.raises(EngineError, match="Every GPU is in use"):
        usable(gpus.among(seen, "GPU-c,0"), None, {})


@pytest.mark.parametrize(
    ("seen", "named", "env"),
    [([Gpu("4")], "0", {}), ([], "0", {HIP: "4,5"}), ([], "a", {}), ([], "", {})],
)
def test_named_devices_must_be_visible(seen, named, env):
    with pytest.raises(InputError, match="--devices"):
        usable(seen, named, env)


def test_amd_gpus_are_numbered_as_the_runtime_numbers_them(tmp_path):
    def put(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    nodes = "sys/class/kfd/kfd/topology/nodes"
    put(f"{nodes}/0/properties", "simd_count 0\ndrm_render_minor 0\n")
    for node, minor, used_mib in [(2, 128, 280), (3, 136, 280), (9, 144, 90_000), (10, 152, 280)]:
        put(f"{nodes}/{node}/properties", f"simd_count 1216\ndrm_render_minor {minor}\n")
        put(f"sys/class/drm/renderD{minor}/device/mem_info_vram_used", f"{used_mib << 20}\n")
        put(f"sys/class/drm/renderD{minor}/device/gpu_busy_percent", "0\n")
        if minor != 136:
            put(f"dev/dri/renderD{minor}", "")

    def seen(env):
        return [(gpu.id, gpu.busy) for gpu in gpus.visible_amd(gpus.amd_gpus(tmp_path), env)]

    assert seen({}) == [("0", False), ("1", True), ("2", False)]
    assert seen({HIP: "2,1"}) == [("2", False), ("1", True)]
    assert seen({ROCR: "1,2", CUDA: "0"}) == [("0", True)]
