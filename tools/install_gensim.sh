#!/usr/bin/env bash
# The tests compare with gensim. It has no wheel for this Python, and the generated C in its source release is too old for it.
# usage: install_gensim.sh PYTHON
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$1" -m pip download -q --no-deps --no-binary gensim --dest "$work" gensim
"$1" -m pip install -q cython numpy
tar -xzf "$work"/gensim-*.tar.gz -C "$work" --strip-components 1
# The release lacks the source of its module for edit distance, which nothing here uses.
echo 'FastSS = editdist = None' >"$work/gensim/similarities/fastss.pyx"
# As under the Cython that it was written for, or its training loops would take the GIL.
for source in $(find "$work" -name '*.pyx'); do
  if [ -e "${source%.pyx}.cpp" ]; then language=--cplus; else language=; fi
  "$1" -m cython -3 -X legacy_implicit_noexcept=True $language -I "$work" "$source"
done
"$1" -m pip install -q "$work"
