"""Benchmarks as four splits: train, val, audit and test."""
