"""Every agent's frozen config, by name. Nothing here imports torch."""

from dataclasses import fields
from typing import Any

from deep.configs import off_policy_configs, on_policy_configs
from deep.configs.base import Config
from deep.configs.group_configs import GRPO
from deep.configs.nearest_options import OF_TRAIN, nearest_option

CONFIGS: dict[str, type[Config]] = {
    config.name: config for config in (*on_policy_configs.CONFIGS, GRPO, *off_policy_configs.CONFIGS)
}


def configure(name: str, /, **options: Any) -> Config:
    """The config of the agent called `name`.

    >>> configure("ppo", lam=0.9).lam
    0.9
    """
    if not isinstance(name, str) or name not in CONFIGS:
        raise ValueError(f"unknown agent {name!r}; the agents are {', '.join(CONFIGS)}")
    accepted = sorted(field.name for field in fields(CONFIGS[name]))
    for option in options:
        if option not in accepted:
            hint = nearest_option(option, [known for known in (*accepted, *OF_TRAIN) if known != option])
            hint = hint or f"; its options are {', '.join(accepted)}"
            raise ValueError(f"{name} has no option {option!r}{hint}")
    return CONFIGS[name](**options)
