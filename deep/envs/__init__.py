"""Tasks, spaces, stepping and worker processes.

# Limits of vector environments

- A vector environment's state is not saved, so a resumed run starts new episodes, and warns. Of what its
  wrappers learned, only `NormalizeObservation`'s statistics are kept. They serve a single environment with
  that wrapper too.
- To check, evaluate or export the agent, pass a single environment, unless it trained on a `SyncVectorEnv` or
  `AsyncVectorEnv` with no vector wrappers but that one and `RecordEpisodeStatistics`.
- One that you pass ready-made is stepped itself, and left open. EnvPool takes its seed from `envpool.make`.
- Refused are `workers`, `time_limit`, `n_step` above 1 with several copies, and EnvPool's asynchronous mode.
  So is a replay agent with `action_masks()` in the same-step mode, which hides the mask where an episode is
  cut short.
"""
