"""Tables, JSON, intervals, progress and atomic writes.

# The tables of each result

- A model: `outcomes`, with no index, as `MDP.from_frame` takes them.
- `evaluate`, `optimal`, `return_moments`: `states`, `pairs`.
- `moments`, `target_moments`, fixed points: `states` or `pairs`, whichever it is over.
- Gradients: `weights`; for a tabular softmax, by state and action.
- `best_lambda`, `best_n`; `follow`: `curve`; `path`.
- `return_distribution`; `sample_returns`; `sample_group_moments`: `values`; `values`, `summary`; `summary`.
- `group_moments`; `compare_groups`, `best_group_size`: `starts`, `weights`; `groups`, `starts`.
- `compare_estimators`: `advantages`, `gradients`, `fixed_points`, `sampled_advantages`, `sampled_gradients`,
  `by_lambda`.
- A check: `figures`; `update` if it was sampled; `states` or `pairs` if exact.
- An audit; a study: `findings`; `claims`.
- A sweep: `rows`, `summary`, `differences`, `curves`, `seed_curves`, with no index.
- `deep.evaluate`: `episodes`.
- LQG values; `estimator_moments`; `moments`: `v`, `q`; `parameters`; `summary`.
"""
