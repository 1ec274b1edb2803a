"""Train one of our own agents."""

import json
import sys

import deep

options = json.loads(sys.argv[3] if len(sys.argv) > 3 else "{}")
deep.train(sys.argv[1], sys.argv[2], steps=1_000_000, seed=0, **options)
