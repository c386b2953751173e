#!/bin/sh
# Installs torch's CPU build, which is about 3 GB smaller than PyPI's default for Linux. butfor uses no GPU.
#   deploy/install-torch.sh PIP
# Where that build cannot be reached this installs nothing, and butfor's own install then takes the default one.
set -eu
[ "$(uname)" = Linux ] || exit 0
version=$(sed -n 's/^torch==//p' "$(dirname "$0")/../constraints.txt")
install="install --quiet --no-deps --retries 1 --timeout 10 torch==$version+cpu"

# First wherever pip has been told to look, as in a company's mirror.
"$@" $install 2>/dev/null ||
  "$@" $install --index-url "${TORCH_INDEX:-https://download.pytorch.org/whl/cpu}" 2>/dev/null ||
  echo "torch's CPU build cannot be reached, so the default one will be installed. It is about 3 GB." >&2
