"""Record an update's operations once, and replay them in compiled code.

Compiling each update would take longer than most runs do. So one interpreter is compiled, once for an
install, and an update is only translated into its instructions.
"""
