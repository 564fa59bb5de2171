"""Speed, memory and quality, measured. docs/benchmarks.md has the methods and the figures."""
