"""Record an update's kernel calls once, and replay them."""
