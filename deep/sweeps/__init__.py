"""Grids of training runs, locally or on a cluster.

# Intervals

- The mean, `min` and `max`: `summary`. Interval: The bootstrap below.
- `iqm`: the mean without the lowest and highest quarter of the seeds: `summary`. Interval: The span of Tukey
  and McLaughlin's interval and a widened percentile bootstrap.
- A difference of means: `differences`, `difference`. Interval: That of the mean, over each seed's difference.
  If those are all equal, it allows for one of the scores' own size, and is left out if all scores are 0.

# Results, version 1

- `results.csv`: A row for each run of the grid.
- `curves.csv`: A row for each setting, metric and `step`, with `mean`, `low`, `high` and the number of
  `seeds`.
- `curves.png`: The curves: up to 12 environments, and for each the 8 settings that end highest.
- `records/RUN.json`: One run's figures, or its error and traceback.
- `agents/RUN/`: One run's folder, with `keep_agents`.

- `version`: Of the table's format: 1.
- `agent`, `env`, `steps`, options, `seed`: The point of the grid. Each option named in the file has a column,
  with the value that was in force. It is empty for an agent that has no such option.
- `status`: `finished`, `failed`, or `pending` in a sweep that was stopped.
- `trained_steps`: At least `steps`, as agents train in whole rounds.
- `return`: The mean undiscounted return of the training episodes that ended in about the last tenth of the
  run.
- `j`: The exact discounted value of the final policy.
- `critic_rmse`, `critic_j`: The critic's exact error, and its own opinion of J.
- `gradient_cosine`: The cosine between the agent's expected gradient and the true one.
- `sampled_j`, `sampled_critic_rmse`: Monte Carlo estimates, from checks with no exact answer: no table, or a
  neural policy on an LQG system.
- `error`, `run`: Why it failed, and the name of its record.

A figure that a run does not have is an empty cell. Text that a spreadsheet would take for a formula gets a
leading apostrophe.

A point of a curve takes each seed's first report at or past that step. Its interval is Efron's 95% percentile
bootstrap over the seeds, stretched about the mean by sqrt(n / (n - 1)) t / z, since the plain interval is too
narrow for few seeds. It assumes little skew, and it can pass a natural bound such as 0. One seed has no
interval. Failed runs are left out of the means, so read `seeds` beside them.

The tables hold no times, and each run is seeded and has one thread unless `threads` is set. So on one kind of
machine the tables are the same for any number of workers and on either engine. The exceptions are `a3c` and
`async-ac`, whose updates depend on timing. They start processes of their own, so leave them cores with a
lower `--jobs`.

# Runs that train together

On a model or one of Gymnasium's own ids, up to 16 short runs share their updates, if they differ only in the
seed, the learning rates, `anneal`, `gamma`, `lam`, `time_limit` or the amount of exploration. A group holds
about ten seconds of work, so longer runs go alone, and so do those with your own environment or estimator.

The groups follow from the grid alone. One that lacks a record trains whole and from the start, and only the
missing records are written. So a kill changes no result, but a run in another grid, or in `deep.train`, may
round differently.

# Resuming and failures

Give the same command again. Each record is written whole as its run ends, and a run that has one is not
repeated. A run that was under way starts afresh, or if it trains alone and has `keep_agents`, from its last
checkpoint. The tables are written when a sweep starts and when it ends or is interrupted, so after a kill
they lag the records until it resumes.

A run is named after its agent, all its options, its steps, checks and seed, and its environment. So after an
edit, the runs that are still the same are reused, the rest are trained, and the tables hold only the present
grid. Old records stay. A model is known by its table. Any other environment is known in two ways:

- **How it plays.** Before training, two copies each play 8 episodes of up to 128 seeded, random steps.
- **What it is made of:** its attributes, your code that it can reach in any module, the values that this code
  reads, and the files, folders and environment variables that it names. Your own estimator is known in this
  way too. Comments, the rest of your script and files that the environment writes do not count.

If the two copies play differently, only the code and data can be compared, and reusing runs gives a warning.
One kind of change is not seen: one outside your Python code, such as in a library or a database, that random
play never meets.

- A run raises an exception, or diverges: It is recorded as failed, and the rest go on.
- A worker process is killed: A new one takes over its run. Other runs are not disturbed.
- Your environment's module is edited during the sweep: The runs that start afterwards are recorded as failed.
- A run's process dies three times: It is recorded as failed, with the rest of its group.
- A Dask worker or its node is lost: The scheduler gives its runs to another.
- The sweep is interrupted or killed: Local workers stop with it. On Dask, a killed sweep's runs that have
  begun go on to their end.
- A second sweep is given the same folder: It is refused while the first runs.

# The keys of the file

- `agents`: Agents' names.
- `envs`: Gymnasium ids, zoo names, model files, or `FILE.py:FUNCTION` and `MODULE:FUNCTION` for a function
  that makes an environment. Files are found from the TOML file's folder.
- `seeds`: How many, counting from 0, or a list of them.
- `steps`: Environment steps per run.
- `check_every`: Steps between checks against the truth. By default there are ten per run if observations are
  Discrete or the system is LQG, and none otherwise. 0 switches them off.
- `keep_agents`: `true` keeps each run's own folder, for `mdp-lab check` and `deep.load`. The default is
  `false`.
- `[options]`: Options of every agent listed, as in `mdp-lab train AGENT --help` but with underscores.
- `[options.AGENT]`: Options of one agent, which override the shared ones.
- `version`: 1, the default.

- `hidden = [64, 64]` is one network, and `hidden = [[32], [64, 64]]` is an axis of two.
- A schedule is text: `lr = [1e-3, "linear:3e-3:0"]`.
- TOML has no null, so write `"none"` for `None`.
- An environment with options is a table: `{ id = "FrozenLake-v1", is_slippery = false, label = "dry lake" }`.
  Its values go to the environment as they are, lists too, so write one table for each version.

# On Dask

Each thread of a Dask worker hands its runs to one process, which imports torch once per sweep, as each local
joblib worker does. That process is not counted in Dask's memory limit. Models travel with the runs and
records come back, so no shared disk is needed, except for `keep_agents` and for your own environment's file.
"""
