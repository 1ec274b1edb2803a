"""The exact gradient of a group of episodes, and the exact distribution of the return."""
