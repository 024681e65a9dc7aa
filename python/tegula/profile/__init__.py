"""Times a program's kernels, from the trace that its processes leave. docs/tools.md describes the figures."""
