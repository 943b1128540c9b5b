"""Trains DA with late fusion (+LF), at the sizes of Pang et al., which differ from plain DA's."""

from ml_collections import ConfigDict

from nli_jax.config import extend


def get_config() -> ConfigDict:
    return extend(
        "da",
        syntax={"fusion": "lf"},
        model={
            "attend_sizes": (250, 200),
            "attend_dropout": 0.3,
            "compare_sizes": (400, 200),
            "compare_dropout": 0.3,
            "aggregate_sizes": (150,),
            "aggregate_dropout": 0.3,
        },
        train={"patience": 10},
        optimizer={"learning_rate": 3e-4},
    )
