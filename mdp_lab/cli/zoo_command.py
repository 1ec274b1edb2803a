"""mdp-lab zoo"""

from mdp_lab.cli.output import JsonFlag, print_json


def zoo(name: str | None = None, /, *, json: JsonFlag = False) -> None:
    """List the built-in models, with their options. Set an option with `--option KEY=VALUE`.

    Parameters
    ----------
    name
        Describe this model in full.
    """
    from mdp_lab.zoo import catalogue

    chosen = catalogue.names() if name is None else [name]
    models = [(each, catalogue.make(each), catalogue.description(each)) for each in chosen]
    if json:
        print_json(
            [
                {
                    "name": each,
                    "description": description,
                    "states": mdp.n_states,
                    "actions": mdp.n_actions,
                    "gamma": mdp.gamma,
                    "options": catalogue.defaults(each),
                    "gymnasium_id": f"mdp_lab.envs:{catalogue.gym_id(each)}",  # With it, gym.make imports us.
                }
                for each, mdp, description in models
            ]
        )
        return
    for each, mdp, description in models:
        lines = description.splitlines() if name else description.splitlines()[:1]
        options = [f"{key}={value}" for key, value in catalogue.defaults(each).items() if key != "gamma"]
        lines += [f"options: {' '.join(options)}"] * bool(options)
        print(f"{each}:{str(mdp).removeprefix(mdp.name + ':')}", *filter(None, lines), sep="\n    ")
