from .agent import Agent as Agent
from .checking.agents import check as check
from .checking.agents import network_scores as network_scores
from .offline import fit as fit
from .runs.saving import load as load
from .studies.running import study as study
from .sweeps.running import sweep as sweep
from .training import train as train
