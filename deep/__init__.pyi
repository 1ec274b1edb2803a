from .agent import Agent as Agent
from .checking import check as check
from .checking import network_scores as network_scores
from .offline import fit as fit
from .runs import load as load
from .studies import study as study
from .sweeps import sweep as sweep
from .training import train as train
