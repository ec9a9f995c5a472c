#!/bin/sh
# With ownSsh nothing else waits for the workers' sshd, or for the name at which MPICH's ranks call the launcher back.
for host in $(cut -d : -f 1 /etc/mpi/hostfile); do
    until ssh "$host" getent hosts "$(hostname)"; do sleep 1; done
done
exec "$@"
