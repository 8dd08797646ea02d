#!/usr/bin/env bash
# outside_project.sh BUILD NVCC: installs lockstep, then follows the guide from an empty folder.
set -euo pipefail
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cmake --install "$1" --prefix "$folder/prefix" >/dev/null
cd "$folder"

cp prefix/share/doc/lockstep/examples/example.cu mine.cu
cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.25)
project(mine LANGUAGES CXX CUDA)
find_package(lockstep REQUIRED)
lockstep_add_variant(mine mine.cu)
END
cmake -B build -GNinja "-DCMAKE_PREFIX_PATH=$folder/prefix" "-DCMAKE_CUDA_COMPILER=$2"
cmake --build build
prefix/bin/lockstep check --variant build/mine.so | tee summary
grep -q '^  batch-invariant  *holds' summary
grep -q 'ran 100.0% of' summary
