"""`train`, and the loops that it drives.

A time limit is not the end of the task: the critic bootstraps from the episode's real last observation. An
explicit model with no limit of its own is restarted once gamma^t falls below 0.001, after between 66 and
10,000 steps. On an explicit model, rollouts are sampled from the policy's table in compiled code, with no
environment to step. So are those of a toy-text id whose table is verified, unless it has `workers`.

Exact figures and the oracle critic need one table that all copies share. Between 3 and 24 copies are
compared, fewer for large tables. FrozenLake with `map_name=None` draws a lake for each copy, so pass one made
environment to train on one lake.

With a synchronous agent, `workers=K` deals the environments out among K processes. The result is
bit-identical to `workers=0`, unless the environment draws from a global generator, which each worker seeds
for itself. Each step costs a round trip between processes, so this pays only for slow environments.

`async-ac` and `a3c` give each worker its own environments and its own copy of the weights. The main process
makes every update, and sends the present weights in return for each batch. The metric `policy_lag` counts the
updates between the weights that made a batch and its use. `async-ac` corrects for the lag if
`advantage="vtrace"`.

A worker that raises or dies fails the run with its error, or its exit code. No worker outlives the main
process, whether that ends by an error, by Ctrl-C or by being killed. Workers are forked on Linux without
CUDA. Elsewhere they are spawned, and your script needs the usual `if __name__ == "__main__":` guard. Ids that
you register under it reach the workers.

# Fine-tuning

`init` is an agent or its folder. The new run takes its weights, its normalisers, what its wrappers learned,
and every option that you do not give, but not its `env_options`. The steps, the optimiser and the replay
buffer start afresh, and so do `warmup` and `dqn`'s exploration. The spaces must fit, and options that the
weights depend on, such as `hidden`, cannot change. A `std` or `temperature` that you give replaces the
trained one. Another agent with the same networks, such as `ppo` after `a2c`, keeps its own rates and batches.
With `eval_every`, step 0 is evaluated too, so `best/` never scores less than the start.

# Many seeds

Up to 32 seeds are open at once, each with its own replay buffer. These run seed after seed behind the same
call: your own `network`, convolutions, agents that learn from whole episodes, `workers`, `threads`,
`tape=False`, a vector environment, an environment that draws from or seeds a global generator as it starts,
and CUDA, which is untested.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
