from .trainer import start as start
