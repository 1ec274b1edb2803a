"""The table of outcomes, with its names, grids, policies, transforms and files.

# The arguments of `MDP.from_outcomes` and `MDP.from_arrays`

- `state`, `action`, `next_state`: Lists, arrays or data-frame columns of indices or names (text, or for
  states also tuples), with the rows in any order. Names are numbered as they first appear in `state`, then in
  `next_state`; names that are all digits are put in numerical order. `state_names` and `action_names` fix the
  order.
- `probability`, `reward`, `terminated`: One per row, or one for all rows.
- `P`: `[S, A, S]`, or a SciPy sparse `[S * A, S]`, which stays sparse. Also pymdptoolbox's list of A sparse
  `[S, S]`, with its `R`: `[S]`, `[S, A]` or `[A, S, S]`.
- `R`: `[S, A]`, `[S, A, S]`, or sparse `[S * A, S]`. With arrays, `terminated` is `[S]` (entering the state
  ends the episode) or `[S, A, S]`.
- `initial`: `[S]` probabilities, one state, or `{state: probability}`. The default is uniform over the states
  that are not final, nor marked by `terminated` as ends.
- `gamma`: From 0 to 1; the default is 0.99. `mdp.with_gamma(g)` and `mdp.with_initial(x)` share the table.

A state that only terminated rows enter, needs no rows: it is final, and gets terminated loops that pay
nothing. If its name looks like a slip for another (`Work`, `work `, `wrok`), the model is refused; listing
`state_names` says that both are meant. Any other missing pair is an error, unless you pass `legal`. Each
pair's probabilities must sum to 1 within 5e-6, or within the rounding of six printed decimals for up to 1,000
outcomes, and are then rescaled. An error is a `ValueError` that names the state, the action and the value.

The columns are the arrays `mdp.state`, `.action`, `.next_state`, `.probability`, `.reward` and `.terminated`.
`mdp.expected_reward` is `[S, A]`, and `mdp.live` is the sparse `[S * A, S]` matrix without terminated rows.

# Legal actions

- `legal="listed"`: The pairs that have rows, or a row of `P` that is not all 0, are legal. Names that differ
  only in case or spacing must then be listed.
- `legal=` `[S, A]` booleans: Rows of the other pairs are ignored.
- In `from_arrays`, a reward of `-inf`, or `s_indices` and `a_indices`: As in QuantEcon.

Every maximum, softmax, entropy and uniform policy is over the legal actions, and it is an error for a policy
to play another. A state with no legal action must be final, and then allows them all. At an illegal pair, the
`q` and `advantage` of `evaluate` and `optimal` are `-inf` (`.finite` has 0 there), moments and tabular fixed
points are 0, and a critic's entry is ignored. Such a pair holds one terminated loop in the table, which
`mdp.columns` and `mdp.to_frame()` leave out. `optimal` works on a copy in which it repeats its state's
shortest legal action, and the limit on outcomes applies to that copy.

# The labels of pandas tables

- `[S]`: The index holds states.
- `[S, A]`: States down and actions across, or a Series indexed by (state, action).
- Features, scores, `R[s, a, s']`: The index holds states, or (state, action). The columns of features and
  scores keep their order.
- The columns of `from_outcomes`: Matched to each other by their index.

`fit_values` and `td_lambda` see no model, so their labels must be indices. Steps of experience and an LQG's
matrices have no names, and are read by position.

# The model file, version 2

- `gamma`, `transitions`: The discount and the rows. In a row, `reward` defaults to 0 and `terminated` to
  false. If absent: An error.
- `version`: 1 or 2. `save` writes 2 only if the model needs the keys from `legal` on, or has tuples as names,
  which are lists here. If absent: Either.
- `initial`: As in `MDP.from_outcomes`, with the same default. `save` always writes it.
- `states`, `actions`: The names, in order. With them, rows may mix names and indices. If absent: Taken from
  the rows.
- `name`: What tables and pictures call the model. If absent: The file's name.
- `time_limit`: The limit of the environment that it came from. It labels results and changes no value. If
  absent: None.
- `grid`: `{"rows": ["S.", "#G"], "moves": "<v>^"}`: the cells other than `#` are the states, in reading
  order, and each action has an arrow (`.` for none). If absent: No map.
- `legal`: `"listed"`, or `[S, A]` booleans. If absent: All are legal.
- `observations`, `observation_ids`, `observation_space`: One for each state, or the distinct ones with each
  state's place among them; and their space, as `save` describes it. A space that is not one of Gymnasium's
  own is saved as one that fits. If absent: State indices.
- `has_clock`: True if a time limit is part of the task, with the time in the state. If absent: False.
- `j_over`: What the start distribution is, in words, where it is not the task's own. If absent: None.

An unknown or repeated key is an error. A byte-order mark, CRLF and `1` for `1.0` make no difference. Errors
name the file and the row, as in `model.json, row 2 (transitions[1]): state 0, action 1: the reward is nan`.
`save` keeps every bit of every number, and replaces an old file only once the new one is complete.

# CSV

- Whole numbers as states or actions: Indices if they count up from 0 with no gap. Otherwise names, such as
  `"1"`, in numerical order.
- No `terminated`: False. In the `idstatefrom` layout with `legal="listed"`, entering a state with no rows
  terminates.
- Columns `gamma` and `initial`: The discount, and the start probability of the row's state. A value may be
  repeated or left blank.
- Other columns: Ignored, unless one holds flags and `terminated` is missing.
- Semicolons or tabs, a title, empty rows, `0,5`, `50%`, `1/3`, `TRUE`: As meant. A number such as `1.234`
  that nothing else in the file explains needs `decimal="."` or `","`.
- Text that is not UTF-8: Needs `encoding=`, such as `"cp1252"`, or `"utf-16"` for Excel's Unicode `.txt`.

# Policies and critics

A mapping must cover every state but the final ones. A policy's row may be all 0 or NaN at a state that is
reached only once the episode is over, and is then uniform. On the command line, a policy may also be
`uniform` or `optimal`, and a critic `zero`, `exact` or `optimal`.

# Saving a table

`save` writes the rows, gamma and the start, but no name, map or time limit. Load a model with illegal actions
back with `legal="listed"`. A model that would lose more, such as its observations, is refused: save it as
JSON.

# Limits of a model

Input past these is refused before it is allocated.

- States x actions: 50 million.
- Outcomes: 250 million. Memory: 21 bytes each when stored, and about 75 while a model is built and evaluated.
- A JSON file: 4 GB, about 25 million rows.
- A CSV file: 1 GB.
- Sampled steps in one call: 200 million. Memory: 34 bytes each.
"""
