import sys

from handrail.answerers.analysers.process import serve
from handrail.answerers.analysers.protocol import AnalyserLimits

serve(AnalyserLimits(cpu_seconds=float(sys.argv[1]), memory_bytes=int(sys.argv[2])))
