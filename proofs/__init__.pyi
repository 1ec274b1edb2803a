from . import blocks as blocks
from .catalogue import names as names
from .catalogue import prove as prove
from .identity import Definition as Definition
from .identity import Identity as Identity
from .identity import define as define
from .proof import Proof as Proof
from .shipped import described as described
