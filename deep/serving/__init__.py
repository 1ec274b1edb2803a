"""An agent for other programs: stable-baselines3's tools, torch.export and ONNX.

What an exported file is opened with:

- `.pt2`: `torch.export.load(path).module()`. Inputs: As the module.
- `.onnx`: Any ONNX runtime. Inputs: `observations`, or `observations.KEY` for each part, and `masks`. The
  output is `actions`.

Wrappers that learn nothing stay part of the environment. Gymnasium's `NormalizeObservation` is included, with
any clipping or flattening outside it, so the module takes the observations from beneath it. Any other wrapper
is refused if what it learned changes 64 steps of seeded play. `wrappers=False` exports the agent alone, for
the observations that the wrappers give.

To be written to a file, your own network must not branch on its input, and must write `x.shape[0]` for
`len(x)`.
"""
