"""Audit a whole training script: `child/` runs it and writes a record, and the rest reads that record.

1. `gymnasium.make` returns a probe with the same spaces, under the script's own wrappers. Its observations
   all differ, so each row of a batch is known by its input. Its rewards are random, and its episodes last 2
   to 12 steps.
2. Optimisers are kept from stepping, so every ratio is 1 and each state has one value.
3. Each loss is differentiated twice at the networks' outputs, which gives each target and each action's
   weight.
4. Steps far from an episode's end give gamma and lambda by least squares. Every row is then compared with the
   definition, to 3 parts in 10,000.
5. The last layers get a random kick, which shows the old copies of a network, the clip and the entropy bonus.

Discrete observations recur, so the script is run a few times, and in each run they show one digit of a serial
number. A script that may find the time limit by counting steps is run again, with truncations at the real
limit alone.
"""
