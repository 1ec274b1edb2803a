"""The commands that train or check networks. They import torch only once they run."""
