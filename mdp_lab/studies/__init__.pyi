from .catalogue import names as names
from .catalogue import run as run
from .findings import Finding as Finding
from .report import Report as Report
