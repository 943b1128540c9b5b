import json
import os
import subprocess
import sys

import numpy as np
import pytest

import nli_jax
from benchmarks.accelerator import __main__ as accelerator
from benchmarks.accelerator import agreement
from benchmarks.accelerator import report as accelerator_report
from benchmarks.harness import made_up
from benchmarks.harness.recipes import RECIPES, Recipe
from benchmarks.settings import Plan
from nli_jax.data.pairs import tokenized
from nli_jax.data.splits import read_source
from nli_jax.training.step import Objective
from tests import samples

_ONLY_JAX = """
import sys, flax.nnx, jax, numpy, optax
def packages(): return {name.partition(".")[0] for name in sys.modules} - sys.stdlib_module_names
jax.devices()  # JAX imports its plugins only now.
before = packages()
from benchmarks.accelerator import __main__ as accelerator
from benchmarks.accelerator import agreement
from benchmarks.accelerator import trials as device_trials
from benchmarks import settings
plan = settings.Plan("cpu", "float32", True, ("scitail",), 1)
for name in ("da_sa", "bert_sa"):
    device_trials.Model(name, plan).describe()
device_trials.Parsing(plan)
assert packages() - before <= {"benchmarks", "nli_jax", "parser_port", "__mp_main__"}, packages()
"""


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_is_its_config(name):
    assert RECIPES[name] == Recipe.of(nli_jax.get_config(name))


def test_it_imports_nothing_but_jax_flax_optax_and_numpy():
    subprocess.run([sys.executable, "-c", _ONLY_JAX], cwd=samples.ROOT, check=True)


@samples.needs_shared
def test_made_up_pairs_have_scitails_lengths(monkeypatch):
    monkeypatch.setenv("NLI_JAX_DATA", str(samples.SHARED))
    real = tokenized(list(read_source("scitail:train"))[::8], 256)
    found, expected = (
        np.array([[len(s.tokens) for s in pair.sentences] for pair in pairs])
        for pairs in (made_up.made_up_pairs("scitail", 2000), real)
    )
    for statistic in (np.mean, np.std):
        assert statistic(found, axis=0) == pytest.approx(statistic(expected, axis=0), rel=0.05)


def test_a_row_is_checked_timed_and_written(tmp_path, capsys):
    accelerator.main(["--quick", "--only=da_sa", "--no-peers", f"--output={tmp_path / 'out.json'}"])
    row = json.loads((tmp_path / "out.json").read_text())["rows"]["da_sa"]
    assert row["check"]["passed"]
    own = row["ours"]["scitail"]
    assert own["pairs_per_second"] == pytest.approx(64 / own["median_seconds"])
    assert {"compile_seconds", "share_of_product", "share_waiting"} <= own.keys()
    assert f"{own['pairs_per_second']:,.0f}" in capsys.readouterr().out


def test_the_check_fails_on_a_wrong_gradient(monkeypatch):
    shares = Objective.shares
    monkeypatch.setattr(
        Objective, "shares", lambda *given, **how: shares(*given[:-1], 1.001 * given[-1], **how)
    )
    check = agreement.Agreement("da_sa", Plan("cpu", "float32", True, ("scitail",), 1))
    check.warm_up()
    found = check.measure()
    assert found["float32"]["gradient_error"] == pytest.approx(1e-3, rel=0.05)
    (error,) = accelerator_report.summarise({"da_sa": {"check": found}})["errors"]
    assert "does not agree" in error


def test_two_collections_name_the_same_tests(request):
    """Workers that collect different tests run none. This collection is a later one."""
    command = [sys.executable, "-m", "pytest", "--collect-only", "--quiet", "--assert=plain"]
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    listed = subprocess.check_output(command, cwd=samples.ROOT, env=environment, text=True)
    assert {item.nodeid for item in request.session.items} <= set(listed.splitlines())
