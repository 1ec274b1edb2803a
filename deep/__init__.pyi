from .agent import Agent as Agent
from .checking.agent_check import check as check
from .checking.agent_check import network_scores as network_scores
from .loading import load as load
from .studies.experiments import study as study
from .sweeps.sweeper import sweep as sweep
from .training.offline import fit as fit
from .training.trainer import train as train
