"""`--profile` on Triton kernels, against counts that follow from the source."""

import json

TESTS = """\
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def strided(out, values):
        at = tl.arange(0, 128)
        loaded = tl.load(values + 16 * at)  # line 8
        tl.store(out + at, loaded)

    @triton.jit
    def contiguous(out, values):
        at = tl.arange(0, 128)
        tl.store(out + at, tl.load(values + at))

    def launch(kernel):
        out = torch.empty(128, device="cuda")
        kernel[(1,)](out, torch.ones(16 * 128, device="cuda"), num_warps=4)
        assert out.sum().item() == 128

    def test_strided():
        launch(strided)

    def test_strided_again():
        launch(strided)

    def test_contiguous():
        launch(contiguous)
"""


def test_names_the_python_line_and_adds_up_the_tests(simulator):
    simulator.write("test_loads.py", TESTS)
    run = simulator.pytest("test_loads.py", flags=("--profile", "--out", "out"))
    assert run.code == 0, run.output
    strided, contiguous = json.loads((simulator.folder / "out/report.json").read_text())["profile"]

    assert (strided["kernel"], strided["launches"]) == ("strided", 2)
    [hint] = strided["hints"]
    assert (hint["kind"], hint["line"]) == ("uncoalesced", 8)
    assert hint["file"].endswith("test_loads.py")
    assert "test_loads.py:8" in run.output
    # Two launches of four warps, and a sector for each lane's float.
    assert strided["totals"]["global_load_requests"] == 2 * 4
    assert strided["totals"]["global_load_used_bytes"] == 2 * 128 * 4
    assert strided["totals"]["global_load_moved_bytes"] == 2 * 128 * 32

    assert (contiguous["kernel"], contiguous["hints"]) == ("contiguous", [])
    assert contiguous["totals"]["global_load_moved_bytes"] == 128 * 4
