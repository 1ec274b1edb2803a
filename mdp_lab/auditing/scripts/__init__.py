"""Audit a whole training script: `child/` runs it and writes a record, and the rest reads that record.

# How it works

1. `gymnasium.make` returns a probe with the same spaces, under the script's own wrappers and vector
  environments. Its observations all differ, so each row of a batch is known by its input, also after a
  normaliser, or beside older frames or the rest of a Dict. Its rewards are random, and count as the wrappers
  change them. Its episodes last 2 to 12 steps, and terminate, are truncated, or both.
2. Optimisers are kept from stepping. So every ratio is 1, and each state has one value. A last layer that
  starts near zero gets random weights, since a flat critic would hide every bootstrap.
3. Each loss is differentiated twice at the networks' outputs. A squared error's target is then `value - slope
  / curvature`, and the slope at a policy's outputs gives each action's weight.
4. Steps far from an episode's end give gamma and lambda by least squares. Every row is then compared with the
  definition, to 3 parts in 10,000 of a typical row.
5. The last layers get a random kick. That parts a network from its old copies, and shows the clip and the
  entropy bonus.

Discrete observations recur. So the script is run a few times with the same seeds (3 or 4 times for 16
states), and each observation shows one digit of its serial number in each run. It may be one-hot, or go to an
embedding.

A script that finds the time limit by counting steps is wrong on the probe's short episodes only. So if it is
blamed for a truncation and its text mentions a limit, it is run again, with truncations at the real limit
alone.
"""
