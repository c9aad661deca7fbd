"""Benchmarks beside the peers. `make bench` lists them."""
