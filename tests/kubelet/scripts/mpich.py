"""One MPICH rank: joins an all-reduce. Debian's mpi4py is built for Open MPI, so this calls the library itself."""

import ctypes
import json
import os
import socket

# From MPICH's mpi.h, where they are part of the ABI.
WORLD, INT, SUM = 0x44000000, 0x4C000405, 0x58000003

mpi = ctypes.CDLL("libmpich.so.12")
rank, total = ctypes.c_int(), ctypes.c_int()
mpi.MPI_Init(None, None)
mpi.MPI_Comm_rank(WORLD, ctypes.byref(rank))
mpi.MPI_Allreduce(ctypes.byref(ctypes.c_int(rank.value + 1)), ctypes.byref(total), 1, INT, SUM, WORLD)
report = {"rank": rank.value, "sum": total.value, "host": socket.gethostname(), "run": os.environ["TRAINSTACK_RUN"]}
# In one write, since mpiexec mixes the ranks' output.
os.write(1, f"report {json.dumps(report)}\n".encode())
mpi.MPI_Finalize()
