#!/usr/bin/env bash
# Unpack Python for 64-bit ARM, Debian's C library and what the kernels' tests need, for qemu to run.
# usage: arm_python.sh PYTHON FOLDER
set -euo pipefail
mkdir -p "$2"/{lists/partial,debs,root}
folder=$(cd "$2" && pwd)
version=$(cat .python-version)
apt=(apt-get -qq -oAPT::Architecture=arm64 -oAPT::Architectures=arm64 "-oDir::State::Lists=$folder/lists"
  -oDir::Cache::pkgcache= -oDir::Cache::srcpkgcache=)
"${apt[@]}" update
(cd "$folder/debs" && "${apt[@]}" download libc6 libgcc-s1 libstdc++6 zlib1g)
for package in "$folder"/debs/*.deb; do dpkg -x "$package" "$folder/root"; done
"$1" tools/conda_install.py "$folder/conda" "python=$version" linux-aarch64
"$1" -m pip install -q --target "$folder/lib" --only-binary :all: \
  --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
  cramjam hypothesis isal numba pyarrow pytest threadpoolctl tqdm
cat >"$folder/python" <<END
#!/bin/sh
PYTHONPATH="$folder/lib" exec qemu-aarch64-static -cpu neoverse-n1 -L "$folder/root" "$folder/conda/bin/python$version" "\$@"
END
chmod +x "$folder/python"
