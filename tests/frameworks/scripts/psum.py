"""One JAX process: joins the others, and sums over all their devices."""

import json
import os
import socket

import jax
import numpy

jax.distributed.initialize()
total = jax.pmap(lambda part: jax.lax.psum(part, "all"), "all")(numpy.array([jax.process_index() + 1]))
report = {
    "process": jax.process_index(),
    "devices": jax.device_count(),
    "sum": int(numpy.asarray(total)[0]),
    "host": socket.gethostname(),
}
# In one write, since mpirun mixes the ranks' output.
os.write(1, f"report {json.dumps(report)}\n".encode())
