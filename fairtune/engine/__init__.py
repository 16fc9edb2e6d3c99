"""All that knows Ray: starting or joining a cluster, and running packs as Tune trials."""
