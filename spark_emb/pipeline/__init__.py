"""The stages, each written once against an engine, and the jobs that put them in order."""
