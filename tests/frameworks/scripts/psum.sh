#!/bin/bash
export JAX_COORDINATOR_ADDRESS="$LEAD_NODE:29400"
exec "$PYTHON" /job/psum.py
