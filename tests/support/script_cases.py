"""Training scripts for the audit: sound ones, and the same with a fault planted by changing some text."""

from pathlib import Path
from typing import NamedTuple

SCRIPTS = Path(__file__).parent / "training_scripts"


class Subject(NamedTuple):
    command: str  # The script's name, and its arguments.
    changes: tuple[str, ...] = ()  # Old text and new text, in turn.

    def write(self, folder):
        name, *args = self.command.split()
        text = (SCRIPTS / f"{name}.py").read_text(encoding="utf-8")
        for old, new in zip(self.changes[::2], self.changes[1::2], strict=True):
            assert old in text, old
            text = text.replace(old, new)
        (path := Path(folder) / f"{name}.py").write_text(text, encoding="utf-8")
        return path, args


def case(command, *changes):
    return Subject(command, changes)


GAUSSIAN = "flat_ppo --env Pendulum-v1"
NORMALISE = "advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)"
CLIPPED = "torch.max(-advantage * ratio, -advantage * ratio.clamp(0.8, 1.2))"
OWN_STEP = (
    "    loss.backward()\n    optimiser.step()",
    "    weights = [*net.hidden.parameters(), *net.logits.parameters()]\n"
    "    for weight, slope in zip(weights, torch.autograd.grad(loss, weights)):\n"
    "        weight.data -= 0.01 * slope",
)
BY_HAND = (
    "        log_prob, entropy = policy.log_prob(action), policy.entropy()",
    "        log_prob = -(((action - outputs) / self.log_std.exp()) ** 2) / 2 - self.log_std\n"
    "        entropy = self.log_std.expand_as(outputs)",
    "Normal(outputs, self.log_std.exp())",
    "None",
    "policy.sample()",
    "outputs + self.log_std.exp() * torch.randn_like(outputs)",
)
FUNCTIONAL = (
    *("self.hidden(torch.from_numpy(state))", "self.hidden.forward(torch.from_numpy(state))"),
    *("self.logits(features)", "F.linear(features, self.logits.weight, self.logits.bias)"),
)
GAE = "GAE, gamma 0.97, lambda 0.9"

# Each with what its report must say.
SOUND = {
    "ppo": (case("flat_ppo"), [GAE, "in each minibatch", "clip: 0.2", "entropy bonus: 0.01", "0.25 x"]),
    "ppo-gaussian": (case(f"{GAUSSIAN} --shared --mode Disabled"), [GAE, "clip: 0.2", "bonus: 0.01"]),
    "ppo-wrapped-workers": (case(f"{GAUSSIAN} --wrap --workers --steps 96"), [GAE, "wrappers"]),
    "ppo-next-step": (
        case("flat_ppo --mode NextStep --env Acrobot-v1", NORMALISE, "pass"),
        [GAE, "not norm"],
    ),
    "ppo-zero-critic": (
        case("flat_ppo", "agent = Agent()", "agent = Agent()\nagent.value_head.weight.data *= 0"),
        [GAE],
    ),
    "ppo-one-env": (case("flat_ppo --envs 1 --steps 200", "tensor(reward)", "tensor(reward + 8) / 8"), [GAE]),
    "ppo-by-hand": (case(GAUSSIAN, *BY_HAND), [GAE, "clip: 0.2", "entropy bonus: 0.01"]),
    **{
        f"a2c-{kind}": (case(f"any_observations {kind}"), ["advantages: rewards-to-go, gamma 0.96"])
        for kind in ("one-hot", "embedding", "dict", "stack")
    },
    "reinforce-functional": (case("episodic reinforce", *FUNCTIONAL), ["rewards-to-go, gamma 0.95"]),
    "reinforce-discounted": (
        case(
            "episodic reinforce",
            "* returns)",
            "* returns * GAMMA ** torch.arange(len(returns)))",
            "GAMMA",
            "G",
        ),
        ["gamma 0.95, times gamma^t; not normalised"],
    ),
    "reinforce": (case("episodic reinforce"), ["rewards-to-go, gamma 0.95", "1 x the sum"]),
    "reinforce-standardised": (case("episodic standardised"), ["rewards-to-go, gamma 0.95; normalised"]),
    "reinforce-baseline": (case("episodic baseline"), ["value targets: rewards-to-go, gamma 0.95"]),
    "own-ascent": (
        case("episodic reinforce", *OWN_STEP, "-= 0.01", "+= 0.01", "-(log_p", "(log_p"),
        ["1 x the sum"],
    ),
    "online": (case("episodic online"), ["advantages: one-step TD, gamma 0.95"]),
    "dqn": (case("replay_dqn"), ["one-step TD, gamma 0.9", "the greatest Q"]),
    "dqn-late": (case("replay_dqn", "else 1, 64", "else 1, 25_000"), ["one-step TD, gamma 0.9"]),
    "dqn-double-3": (case("replay_dqn double duelling 3"), ["3-step, gamma 0.9", "double DQN"]),
    "ddpg": (case("class_based ddpg"), ["gamma 0.98", "one critic", "climbs Q"]),
    "td3": (case("class_based td3"), ["gamma 0.98", "2 critics"]),
    "td3-action-first": (case("class_based td3", "[state, action], ", "[action, state], "), ["2 critics"]),
    "td3-counting": (
        case("class_based td3", "[terminated]))", "[(terminated or truncated) and age < 200]))"),
        ["by counting"],
    ),
    "sac": (case("class_based sac"), ["2 critics, less 0.2 x the log", "climbs Q, less 0.2 x"]),
}
LIBRARIES = {
    **{
        f"{library}-{name}": (case(f"on_{library} {name}"), ["gamma 0.97"])
        for library in ("torchrl", "tianshou")
        for name in ("ppo", "dqn", "td3", "sac")
    },
    "deep-shared": (case('on_deep ppo CartPole-v1 {"shared":true}'), ["gamma 0.99", "clip"]),
    "deep-shared-gaussian": (case('on_deep ppo Pendulum-v1 {"shared":true}'), ["gamma 0.99", "clip"]),
    "deep-lake": (case("on_deep dqn FrozenLake-v1"), ["gamma 0.99"]),
    "sb3-ppo": (case("on_sb3 PPO CartPole-v1"), ["GAE, gamma 0.99, lambda 0.95", "clip: 0.2"]),
    "sb3-ppo-normalised": (
        case('on_sb3 PPO Pendulum-v1 {"n_envs":4,"n_steps":128,"normalise":true,"workers":true}'),
        ["GAE, gamma 0.99, lambda 0.95", "clip: 0.2"],
    ),
    "sb3-a2c": (case('on_sb3 A2C CartPole-v1 {"ent_coef":0.02}'), ["gamma 0.99", "bonus: 0.02"]),
    "sb3-dqn": (case("on_sb3 DQN CartPole-v1"), ["one-step TD, gamma 0.99"]),
    "sb3-dqn-3": (case('on_sb3 DQN CartPole-v1 {"n_steps":3,"learning_starts":10000}'), ["3-step"]),
    "sb3-td3": (case("on_sb3 TD3 Pendulum-v1"), ["one-step TD, gamma 0.99"]),
    "sb3-sac": (case("on_sb3 SAC Pendulum-v1"), ["less 1 x the log probability"]),
    "sb3-sac-normalised": (case('on_sb3 SAC Pendulum-v1 {"n_envs":2,"normalise":true}'), ["gamma 0.99"]),
    **{
        f"deep-{name}-{env}": (case(f"on_deep {name} {env}-v1"), ["gamma 0.99"])
        for env, names in {"CartPole": "reinforce a2c ppo dqn", "Pendulum": "ppo ddpg td3 sac"}.items()
        for name in names.split()
    },
}

# Each under the name that it must get, and after a slash what tells it from others of that name.
PLANTED = {
    "truncation-as-termination": case("flat_ppo", "(1 - stops[t])", "(1 - cuts[t])"),
    "truncation-as-termination/wrapped": case(
        f"{GAUSSIAN} --wrap --steps 96", "(1 - stops[t])", "(1 - cuts[t])"
    ),
    "truncation-bootstraps-from-reset": case("flat_ppo", "tensor(final)", "tensor(observation)"),
    "trace-crosses-truncation": case("flat_ppo", "(1 - cuts[t])", "(1 - stops[t])"),
    "trace-crosses-termination": case("flat_ppo", "(1 - cuts[t])", "(1 - cuts[t] + stops[t])"),
    "termination-bootstraps": case("flat_ppo", " * (1 - stops[t])", ""),
    "flags-late": case(
        "flat_ppo", "(1 - cuts[t])", "(1 - cuts[t - 1])", "(1 - stops[t])", "(1 - stops[t - 1])"
    ),
    "last-step-not-bootstrapped": case(
        "flat_ppo", "* next_values[t]", "* next_values[t] * (t < args.steps - 1)"
    ),
    "filler-steps": case("flat_ppo --mode NextStep", "valid.flatten()", "(valid + 1).flatten()"),
    "rewards-shifted": case("flat_ppo", "delta = rewards[t]", "delta = rewards[t - 1]"),
    "actions-shifted": case("flat_ppo", "actions[t] = action", "actions[t - 1] = action"),
    "wrong-discount": case("flat_ppo", "args.gamma * args.gae_lambda", "args.gae_lambda"),
    "wrong-targets": case(
        "flat_ppo", "advantages + values", "advantages / advantages.std() + values.flip(0)"
    ),
    "broadcast-targets": case(
        "flat_ppo", "(value - target)", "(value[:, None] - target)", "(near - t", "(near[:, None] - t"
    ),
    "one-advantage": case("flat_ppo", NORMALISE, "advantage = advantage[:, None]"),
    "one-advantage/averaged": case("episodic baseline", "(log_probs * adv", "(log_probs.mean() * adv"),
    "advantage-not-detached": case("episodic baseline", "(returns - values).detach()", "returns - values"),
    "target-not-detached": case("episodic online", "[1].detach()", "[1]"),
    "clipped-action": case(GAUSSIAN, "actions[t] = action", "actions[t] = tensor(played)"),
    "entropy-sign": case("flat_ppo", "- 0.01 * entropy", "+ 0.01 * entropy"),
    "entropy-sign/gaussian": case(GAUSSIAN, "- 0.01 * entropy", "+ 0.01 * entropy"),
    "entropy-sign/by-hand": case(GAUSSIAN, *BY_HAND, "- 0.01 * entropy", "+ 0.01 * entropy"),
    "clipped-action/by-hand": case(GAUSSIAN, *BY_HAND, "actions[t] = action", "actions[t] = tensor(played)"),
    "termination-bootstraps/one-hot": case(
        "any_observations one-hot",
        "(1 - terminated[t]) * beyond",
        "(next_values[t] if terminated[t] else beyond)",
    ),
    "truncation-as-termination/dict": case(
        "any_observations dict", "(1 - terminated[t])", "(1 - (terminated[t] or truncated[t]))"
    ),
    "wrong-sign/own": case("episodic reinforce", *OWN_STEP, "-= 0.01", "+= 0.01"),
    "wrong-sign": case("episodic reinforce", "-(log_probs * returns)", "(log_probs * returns)"),
    "wrong-sign/ratio": case(
        "flat_ppo", "(log_prob - log_probs.flatten()[rows])", "(log_probs.flatten()[rows] - log_prob)"
    ),
    "wrong-clip": case("flat_ppo", "torch.max(-adv", "torch.min(-adv"),
    "wrong-clip/alone": case("flat_ppo", CLIPPED, "(-advantage * ratio.clamp(0.8, 1.2))"),
    "ratio-missing": case("flat_ppo", "log_probs.flatten()[rows]", "log_prob.detach()"),
    "stale-gradient": case("flat_ppo", "optimiser.zero_grad()", "pass"),
    "gradient-lost": case("flat_ppo", "Adam(agent.parameters()", "Adam(agent.policy_head.parameters()"),
    "unknown/baseline": case("flat_ppo", "next_values[t] - values[t]", "next_values[t] - 0.5 * values[t]"),
    "unknown/rows": case("flat_ppo", "advantages.flatten()[rows]", "advantages.T.flatten()[rows]"),
    "unknown/rare": case("flat_ppo", "delta = rewards[t]", "delta = rewards[t] * (1 + (t == 7))"),
    "unknown/reversed": case("episodic standardised", "insert(0, total)", "append(total)"),
    "unknown/forwards": case(
        "episodic reinforce", "reversed(rewards)", "rewards", "insert(0, total)", "append(total)"
    ),
    "termination-bootstraps/dqn": case("replay_dqn", " * (1 - terminated)", ""),
    "truncation-as-termination/dqn": case(
        "replay_dqn", "(1 - terminated)", "(1 - (terminated or truncated))"
    ),
    "short-window-discount": case("replay_dqn 3", "GAMMA ** len(window)", "GAMMA**N"),
    "bootstrap-discounted-once": case("replay_dqn 3", "GAMMA ** len(window)", "GAMMA"),
    "wrong-next-action": case("replay_dqn", "gather(1, best)", "gather(1, a[:, None])"),
    "wrong-next-action/least": case("replay_dqn double", "chooser(y).argmax", "chooser(y).argmin"),
    "wrong-next-action/state": case("replay_dqn double", "chooser(y)", "chooser(x)"),
    "broadcast-targets/dqn": case("replay_dqn", "a[:, None])[:, 0]", "a[:, None])"),
    "target-not-detached/dqn": case(
        "replay_dqn", "torch.no_grad()", "torch.enable_grad()", "slow(y).g", "online(y).g"
    ),
    "stale-observation": case(
        "replay_dqn",
        "state = env.reset()[0] if terminated or truncated else following",
        "state, _ = following, (terminated or truncated) and env.reset()",
    ),
    "unknown/dqn": case("replay_dqn", "(1 - terminated)", "terminated"),
    "unknown/state": case("replay_dqn", "slow(y)", "slow(x)", "chooser(y)", "chooser(x)"),
    "termination-bootstraps/td3": case("class_based td3", " * (1 - stop)", ""),
    "truncation-as-termination/sac": case("class_based sac", "[terminated]", "[terminated or truncated]"),
    "wrong-next-action/stored": case(
        "class_based td3", "critic(following, next_action)", "critic(following, action)"
    ),
    "wrong-next-action/td3": case("class_based td3", "self.act(following)", "self.act(state)"),
    "unknown/higher": case("class_based td3", "self.slow]).amin", "self.slow]).amax"),
    "wrong-sign/ddpg": case("class_based ddpg", "log_prob - q)", "log_prob + q)"),
    "actor-trains-critic": case(
        "class_based ddpg",
        "self.critic_optimiser.zero_grad()",
        "pass",
        "self.updates += 1",
        "self.critic_optimiser.zero_grad()",
    ),
    "entropy-missing": case("class_based sac", " - self.alpha * next_log_prob", ""),
    "entropy-subtracted": case(
        "class_based sac", "- self.alpha * next_log_prob", "+ self.alpha * next_log_prob"
    ),
    "entropy-mismatch": case("class_based sac", "self.alpha * log_prob", "log_prob"),
    "squashing-missing": case("class_based sac", " - torch.log(2 * (1 - drawn.tanh() ** 2) + 1e-6)", ""),
    "no-policy-gradient": case("class_based sac", "rsample", "sample"),
}
