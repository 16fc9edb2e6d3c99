"""Deciding what is trained next, in which packs, and what each result means. It knows no Ray.

    search --Request--> Coordinator --Pack--> Dispatcher --Assignment--> engine --> worker
                             ^                  |     ^                               |
                             +---PackResult-----+     +----------PackResult-----------+
                             +-----Update-----> Dispatcher --> Recorder --> store

The `Coordinator` decides, and touches neither disk nor clock. The `Dispatcher` keeps the slots
full and the time, and the `Recorder` writes. A trainer's `Job` and outcomes stay in the worker,
which returns a `RunRecord` for each run.
"""
