#!/usr/bin/env bash
# Unpack Debian's Python for 64-bit ARM and the libraries that the kernels' tests need, for qemu to run.
# usage: arm_python.sh FOLDER
set -euo pipefail
mkdir -p "$1"/{lists/partial,debs,root}
folder=$(cd "$1" && pwd)
version=$(apt-cache depends python3-minimal | grep -o 'python3\.[0-9]*' | head -1)
apt=(apt-get -qq -oAPT::Architecture=arm64 -oAPT::Architectures=arm64 "-oDir::State::Lists=$folder/lists"
  -oDir::Cache::pkgcache= -oDir::Cache::srcpkgcache=)
"${apt[@]}" update
(cd "$folder/debs" && "${apt[@]}" download "$version-minimal" "lib$version"-{minimal,stdlib} \
  libc6 libgcc-s1 libstdc++6 libexpat1 zlib1g libffi8 libssl3 libbz2-1.0 liblzma5 libuuid1 libsqlite3-0)
for package in "$folder"/debs/*.deb; do dpkg -x "$package" "$folder/root"; done
python3 -m pip install -q --target "$folder/lib" --python-version "${version#python}" --only-binary :all: \
  --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
  backports.zstd cramjam hypothesis isal numba pyarrow pytest threadpoolctl tqdm
cat >"$folder/python" <<END
#!/bin/sh
PYTHONPATH="$folder/lib" exec qemu-aarch64-static -cpu neoverse-n1 -L "$folder/root" "$folder/root/usr/bin/$version" "\$@"
END
chmod +x "$folder/python"
