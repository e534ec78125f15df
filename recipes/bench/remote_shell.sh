#!/bin/sh
# Stands in for ssh between the hosts of hosts.py: runs a command line in the one at that address.
while [ "${1#-}" != "$1" ]; do shift; done
address=$1
shift
for name in $(ip netns list | cut -d' ' -f1 | grep '^gemb'); do
    if ip -n "$name" -brief address | grep -qF " $address/"; then
        exec ip netns exec "$name" unshare --uts sh -c "hostname $name; $*"
    fi
done
echo "no host at $address" >&2
exit 255
