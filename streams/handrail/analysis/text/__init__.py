"""The one sentence splitter, record scanner and stemmer, shared by the detector and the judges."""
