#!/bin/sh
# with-sampler.sh SAMPLER TRAINER...: start the command line SAMPLER, then become TRAINER.
# The sampler reads a fresh token from its standard input, and stops when that closes. Only the
# trainer holds it open, so the sampler ends with the trainer, however that ends.
set -eu
sampler=$1
shift
pipes=$(mktemp -d)
mkfifo "$pipes/in" "$pipes/out"
sh -c "$sampler" <"$pipes/in" >"$pipes/out" 9>&- &
exec 7>"$pipes/in" 8<"$pipes/out"
rm -r "$pipes"
GEMB_TOKEN=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
export GEMB_TOKEN
echo "$GEMB_TOKEN" >&7
# A sampler that fails has said why.
read -r url <&8 || exit 1
exec "$@" --batches "$url"
