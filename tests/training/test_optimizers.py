"""Checks the optimisers against PyTorch's and against their formulas."""

import numpy as np
import optax

from nli_jax import get_config
from nli_jax.training.optimizers import make_optimizer

STEPS = 20
GRADIENTS = np.random.default_rng(0).normal(0, [[6], [0.1]], (STEPS, 2, 5)).astype(np.float32)


def trained_weights(settings):
    optimizer = make_optimizer(settings, STEPS)
    params = [np.ones(5, np.float32)] * 2
    state = optimizer.init(params)
    for gradients in GRADIENTS:
        updates, state = optimizer.update(list(gradients), state, params)
        params = optax.apply_updates(params, updates)
    return np.array(params)


def test_da_uses_pytorchs_adam_with_clipped_elements(torch):
    settings = get_config("da").optimizer
    params = torch.ones(2, 5, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.Adam([params], lr=3.1378e-4)
    for gradients in GRADIENTS:
        params.grad = torch.tensor(gradients).double().clamp(-5, 5)
        optimizer.step()
    np.testing.assert_allclose(trained_weights(settings), params.detach(), atol=1e-6)


def test_bert_adam_follows_its_formula():
    settings = get_config("bert").optimizer
    settings.learning_rate = 0.1
    params, mean, square = np.ones((2, 5)), 0, 0
    for step, gradients in enumerate(GRADIENTS.clip(-1, 1)):
        gradients = gradients / np.maximum(1, np.linalg.norm(gradients, axis=1, keepdims=True))
        mean, square = 0.9 * mean + 0.1 * gradients, 0.999 * square + 0.001 * gradients**2
        passed = step / STEPS
        rate = 0.1 * (passed / 0.1 if passed < 0.1 else 1 - passed)
        params -= rate * (mean / (np.sqrt(square) + 1e-6) + 0.01 * params)
    np.testing.assert_allclose(trained_weights(settings), params, atol=1e-5)


def test_deiste_uses_pytorchs_adagrad(torch):
    params = torch.ones(2, 5, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.Adagrad([params], lr=0.01, eps=1e-8)
    for gradients in GRADIENTS:
        params.grad = torch.tensor(gradients).double()
        optimizer.step()
    np.testing.assert_allclose(
        trained_weights(get_config("deiste").optimizer), params.detach(), atol=1e-6
    )


def test_mtdnn_adamax_follows_its_formula():
    settings = get_config("mtdnn_multitask").optimizer
    settings.learning_rate, settings.schedule, settings.warmup = 0.1, "constant", 0.0
    params, mean, peak = np.ones((2, 5)), 0, 0
    for gradients in GRADIENTS:
        gradients = gradients / max(1, np.linalg.norm(gradients))
        mean, peak = 0.9 * mean + 0.1 * gradients, np.maximum(0.999 * peak, abs(gradients) + 1e-6)
        params -= 0.1 * (mean / (peak + 1e-6) + 0.01 * params)
    np.testing.assert_allclose(trained_weights(settings), params, atol=1e-5)
