"""What a run keeps on disk.

# Files

- `checkpoint.safetensors`: The whole run. Everything else in the folder is a view of it, except the model.
- `config.json`: The agent, environment, seed, options, spaces, package versions, steps done and planned,
  seconds of training, and each resume. Editing it changes nothing.
- `metrics.jsonl`: One JSON object per line: the rows of `agent.history`.
- `events.out.tfevents.mdp-lab`: The same for `tensorboard --logdir runs`, if the `tensorboard` extra is
  installed. Each resume adds a numbered file, which supersedes the earlier ones.
- `curve.png`: The learning curve, drawn when the run ends.
- `mdp.json`: The model, if the environment was an MDP, a model file or a zoo name.
- `best/`: With `--eval-every`: the agent with the best evaluation, as a folder of its own.
- `.lock`: Held by the one process that may write. It is freed when that process dies, so never needs
  deleting.

# An environment's state

A checkpoint holds what has changed in each copy of the environment since it was made, and what differs
between the copies. So constants take no room, and are never written back. It follows attributes, containers,
closures, generators and MuJoCo's model and data, and keeps aliases and views. The global generators of
Python, NumPy and torch are saved if the run draws from them.

A resume first tests this on spare copies: a state is restored into another copy, and both must give the same
steps, across a reset too. The test takes about a hundred random steps. A `reset` that makes an unseeded
generator fails it, so draw from `self.np_random`.

# What wrappers learn

The agent keeps the state of `NormalizeObservation`, `NormalizeReward` and your own wrappers, from the first
copy. `agent.task.make()` gives it to each new environment, as do `deep.load(path, env)` and
`deep.check(agent, env)`, matching wrappers by class. There, a wrapper that has `update_running_mean` stops
learning, and any other goes on from where it was. Returns are those that the outermost wrapper gives, so
under `NormalizeReward` they are scaled, except in an evaluation.

# Loading

An id's options keep their types: plain values, infinity and NaN, tuples, sets, dicts with any such keys,
paths and NumPy's arrays. In `config.json`, what JSON lacks is an object with one key, such as `$tuple`. Any
other type is refused.

A run also records the id's keywords and how it played. If those have changed, resuming is refused, and
`deep.load` warns and leaves the environment out unless you pass it. An edit to its code or data that play
does not reach gives a warning.

# Metrics

A row is logged after each round of training that passes a multiple of 500 steps. Runs of more than 250,000
steps log less often, down to every 10,000. A figure that does not exist is left out of its row. Values are in
the environment's own units of reward, also when rewards are normalised.

- `steps`, `updates`: Environment steps and gradient updates so far.
- `episodes`: Episodes that ended since the last row.
- `return`, `length`: Their mean undiscounted return and length, with exploration and the time limit.
- `critic_loss`: Half the mean squared gap between the critic and its targets, on the latest batch. It
  includes the targets' noise, so it does not go to 0.
- `explained_variance`: 1 - Var(target - critic) / Var(target) on that batch. A check says what a perfect
  critic would score.
- `entropy`: The policy's mean entropy on that batch, in nats.
- `kl`: An estimate of the KL divergence from the policy that collected the batch to the updated one. `a3c`
  has none.
- `clip_fraction`, `policy_loss`: `ppo`, after its epochs: the share of that batch whose ratio is outside the
  clip, and the clipped loss.
- `lr`: With a schedule: the latest learning rate.
- `eval_return`, `eval_length`: With `--eval-every`: the means of an evaluation. `_low` and `_high` mark the
  return's interval.
- `policy_lag`: Asynchronous agents: the mean number of updates between a worker's weights and the use of its
  work.
- `q`: Q critics: the mean value of the batch's states and actions.
- `temperature`: `sac`: the reward for one nat of entropy.

With `--check-every`, rows also have the figures of a check, from step 0 on:

- `j`, `critic_j`: The exact discounted return from the start, and the critic's opinion of it.
- `critic_rmse`: The critic's exact error, weighted by visits.
- `gradient_cosine`, `undiscounted_cosine`: The cosine of the mean gradient to the gradient of J, with and
  without gamma^t.
- `slope_rmse`: Linear agents on an LQG system: the error of the critic's slope in the action.
- `sampled_j`, `sampled_critic_rmse`: Where there is no table: Monte Carlo, with about half the steps of a
  check. The suffixes `_low` and `_high` mark the 95% interval; an unbounded end is left out.

# Format, version 2

The checkpoint is a [safetensors](https://github.com/huggingface/safetensors) file. Its header has `format`
(`mdp-lab checkpoint`) and `version`. It has four sections: `description` (as in `config.json`), `agent`,
`history` and `training`. Each is gzipped JSON in the tensor `<section>.json.gz`, with its `state` and the
CRC-32 `checksums` of its tensors' types, shapes and bytes. A section that does not match is refused.

In a state, lists and plain values stand as they are. Anything else is an object with one key:

- `dict`, `tuple`: A list of key and value pairs; a list.
- `tensor`, `array`, `bytes`: The name of a tensor in the file.
- `numbers`: For a long list, a NumPy type and the name of a tensor of bytes.
- `number`, `base64`: A NumPy scalar's type and its bytes in hexadecimal; a few bytes.

A saved environment names its classes, which are looked up among those of the environment that you pass.

The version, repeated in `config.json`, covers the whole folder; `mdp.json` is a model file with a version of
its own. Version 1 still opens and resumes. It has no checksums, its sections are JSON in the header, and
`scalar` names a tensor. It keeps what wrappers learned only for resuming. A later version is refused.

# Inexact resumes

In these cases a run warns (`InexactResume`), and records the step and the reason under `resumed` in
`config.json`.

- The environment's state cannot be saved, as with Box2D, or fails its test: Its episodes start afresh.
- The environment's parameters, its code, or a global that it reads has changed: The new ones stand. Its
  episodes start afresh, and so do your own wrappers.
- `a3c` and `async-ac`: Their order of updates depends on timing in any run.
- Another device, thread count or package version: Rounding may differ.
- `--anneal` or a schedule, with another `--steps`: The learning rate follows the new schedule from there.
"""
