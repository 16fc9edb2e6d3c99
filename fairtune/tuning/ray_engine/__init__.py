"""All that knows Ray: starting or joining a cluster, and training packs inside Tune trials.

    driver (tuning, pool)  <->  relay (hosts Tune: experiment)  <->  workers (trainable)

A Tune trial is a worker that trains one pack in each step, for as long as there are packs of its
size. Only `private_ray` depends on more than Ray's public API.
"""

import logging

# In a notebook Ray asks for widgets that fairtune doesn't use.
logging.getLogger("ray.widgets.util").setLevel(logging.WARNING)
