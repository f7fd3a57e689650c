"""The named groups of benchmarks."""

from tensorflow_tenon._bench import programs, workloads

SUITES = {"standard": list(workloads.WORKLOADS), "everyday": list(programs.PROGRAMS)}
