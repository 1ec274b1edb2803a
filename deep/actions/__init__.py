"""Each kind of action space, and the distributions over them."""
