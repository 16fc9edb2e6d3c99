"""The commands: parse, call, print. Each imports its work when it runs, to keep `--help` quick."""
