"""How well an agent plays: whole episodes, their mean return with its interval, and a video."""
