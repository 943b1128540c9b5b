import numpy as np
import optax

from nli_jax import get_config
from nli_jax.training.optimizers import make_optimizer

STEPS = 20
GRADIENTS = np.random.default_rng(0).normal(size=(STEPS, 2, 5)).astype(np.float32) * [[[6], [0.1]]]


def our_weights(settings):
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
        params.grad = torch.tensor(gradients).clamp(-5, 5)
        optimizer.step()
    np.testing.assert_allclose(our_weights(settings), params.detach(), atol=1e-6)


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
    np.testing.assert_allclose(our_weights(settings), params, atol=1e-5)
