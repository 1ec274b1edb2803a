from .judging import Finding as Finding
from .study_list import names as names
from .study_list import run as run
from .study_report import StudyReport as StudyReport
