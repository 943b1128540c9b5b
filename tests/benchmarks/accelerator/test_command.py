import json
import subprocess
import sys

import pytest

from benchmarks.accelerator import __main__ as accelerator
from benchmarks.accelerator.agreement import Agreement
from benchmarks.accelerator.plan import Plan
from nli_jax.training.step import Objective
from tests import samples

_ONLY_JAX = """
import sys, flax.nnx, jax, numpy, optax
def packages(): return {name.partition(".")[0] for name in sys.modules} - sys.stdlib_module_names
jax.devices()  # JAX imports its plugins only now.
before = packages()
from benchmarks.accelerator import __main__, agreement, plan, trials
quick = plan.Plan("cpu", "float32", True, ("scitail",), 1)
for name in ("da_sa", "bert_sa"):
    trials.Model(name, quick).describe()
trials.Parsing(quick)
assert packages() - before <= {"benchmarks", "nli_jax", "parser_port", "__mp_main__"}, packages()
"""


def test_the_command_imports_nothing_but_jax_flax_optax_and_numpy():
    subprocess.run([sys.executable, "-c", _ONLY_JAX], cwd=samples.ROOT, check=True)


def test_a_row_is_checked_timed_and_written(in_process, tmp_path, capsys):
    accelerator.main(["--quick", "--only=da_sa", "--no-peers", f"--output={tmp_path / 'out.json'}"])
    row = json.loads((tmp_path / "out.json").read_text())["rows"]["da_sa"]
    assert row["check"]["passed"]
    figures = row["ours"]["scitail"]
    assert figures["pairs_per_second"] == pytest.approx(64 / figures["median_seconds"])
    assert {"compile_seconds", "share_of_product", "share_waiting"} <= figures.keys()
    assert f"{figures['pairs_per_second']:,.0f}" in capsys.readouterr().out


def test_the_check_fails_on_a_wrong_gradient(monkeypatch):
    shares = Objective.local_loss_and_gradients
    monkeypatch.setattr(
        Objective,
        "local_loss_and_gradients",
        lambda *args, **kwargs: shares(*args[:-1], 1.001 * args[-1], **kwargs),
    )
    check = Agreement("da_sa", Plan("cpu", "float32", True, ("scitail",), 2))
    check.warm_up()
    figures = check.measure()
    assert figures["float32"]["gradient_error"] == pytest.approx(1e-3, rel=0.05)
    (error,) = accelerator.summarise({"da_sa": {"check": figures}})["errors"]
    assert "does not agree" in error


def test_a_ratio_is_against_the_faster_peer_that_did_the_same_task():
    sides = {
        "ours": {"mnli": {"median_seconds": 2}, "predict": {"median_seconds": 1}},
        "torch": {"mnli": {"median_seconds": 6}},
        "torch.compile": {"mnli": {"median_seconds": 3}},
    }
    assert accelerator.summarise({"da_sa": sides})["ratios"] == {"da_sa": {"mnli": 1.5}}
