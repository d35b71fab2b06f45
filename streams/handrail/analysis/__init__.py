"""All that reads language: the detector, the judges, and their evaluation.

The fold never imports this package. It asks, and records the answer, so a rule or its wording can
change in any release.
"""

from handrail.analysis.analyser import Analyser
from handrail.analysis.corpus import Corpus

__all__ = ["Analyser", "Corpus"]
