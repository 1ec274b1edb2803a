"""What a run keeps on disk.

The checkpoint is a safetensors file, whose header has `format` (`mdp-lab checkpoint`) and `version` (2). Its
sections are `description` (as in `config.json`), `agent`, `history` and `training`. Each is gzipped JSON in
the tensor `<section>.json.gz`, with its `state` and the CRC-32 `checksums` of its tensors. In a state, lists
and plain values stand as they are. Anything else is an object with one key:

- `dict` and `tuple` hold a list of key and value pairs, and a list.
- `tensor`, `array` and `bytes` hold the name of a tensor in the file.
- `numbers` holds a long list, as a NumPy type and the name of a tensor of bytes.
- `number` holds a NumPy scalar's type and its bytes in hexadecimal, and `base64` a few bytes.

Version 1 has no checksums, its sections are JSON in the header, and `scalar` names a tensor.

Of each environment, only what has changed since it was made is saved. Its classes are named, and are looked
up among those of the environment that you pass. A resume first tests the saving on spare copies, with about a
hundred random steps.
"""
