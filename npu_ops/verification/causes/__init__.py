"""The detectors, each of which proposes faults, and the search that weighs what they propose."""
