"""tidy.py CACHE FILE...: runs clang-tidy in parallel, skipping what has passed before.

A pass is remembered under a hash of the tool, its configuration, the compiler flags, the source
and every project header that it includes. Run from the repository root.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CLANG_TIDY = "clang-tidy-22"
ROOT = Path.cwd()
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
# Only these flags change what the parser sees. The rest are for g++ or nvcc alone.
PARSER_FLAGS = ("-I", "-D", "-U", "-std=", "-march=", "-isystem")


@dataclass(frozen=True)
class Unit:
    source: Path
    flags: tuple[str, ...]


@functools.cache
def direct_includes(file: Path) -> list[Path]:
    names = INCLUDE.findall(file.read_text())
    folders = (ROOT, ROOT / "include", file.parent)
    return [folder / name for name in names for folder in folders if (folder / name).is_file()]


def files_read(source: Path) -> set[Path]:
    found = {source}
    pending = [source]
    while pending:
        new = set(direct_includes(pending.pop())) - found
        found |= new
        pending.extend(new)
    return found


def expand_option_files(words: list[str], directory: Path) -> list[str]:
    """Splices in the files through which CMake hands nvcc its include paths."""
    while "--options-file" in words:
        at = words.index("--options-file")
        words[at : at + 2] = shlex.split((directory / words[at + 1]).read_text())
    return words


def parser_flags(command: str, directory: Path) -> tuple[str, ...]:
    joined = re.sub(r"-isystem[ =]", "-isystem", command)
    compiler, *words = expand_option_files(shlex.split(joined), directory)
    flags = [word for word in words if word.startswith(PARSER_FLAGS)]
    if Path(compiler).name == "nvcc":
        toolkit = Path(compiler).resolve().parents[1]
        flags += ["-xcuda", "--cuda-host-only", f"--cuda-path={toolkit}"]
        flags += [f"-isystem{toolkit}/include/cccl", "-Wno-unknown-cuda-version"]
    return tuple(flags)


def load_units() -> list[Unit]:
    """One unit for each of our sources, even if several targets compile it."""
    units = {}
    for entry in json.loads((ROOT / "build/compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if source.is_file() and not source.is_relative_to(ROOT / "build"):
            units[source] = Unit(source, parser_flags(entry["command"], Path(entry["directory"])))
    return list(units.values())


def select(units: list[Unit], files: set[Path]) -> list[Unit]:
    """The units of these sources, and one more for each header that none of those includes."""
    chosen = [unit for unit in units if unit.source in files]
    unseen = files.difference(*(files_read(unit.source) for unit in chosen))
    for unit in units:
        if unseen & files_read(unit.source):
            chosen.append(unit)
            unseen -= files_read(unit.source)
    for file in sorted(unseen):
        print(f"{file.relative_to(ROOT)}: not checked, since no configured target compiles it")
    return chosen


def fingerprint(unit: Unit, tool_version: bytes) -> str:
    digest = hashlib.sha256(tool_version)
    digest.update(shlex.join(unit.flags).replace(str(ROOT), "").encode())
    configurations = [folder / ".clang-tidy" for folder in unit.source.parents]
    for file in sorted(files_read(unit.source).union(filter(Path.is_file, configurations))):
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def check(unit: Unit, stamp: Path) -> bool:
    command = [CLANG_TIDY, "--quiet", str(unit.source), "--", *unit.flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        # Headers are reached through links under build/include: name the real file instead.
        output = re.sub(r"build/include/[^/]+/", "", result.stdout + result.stderr)
        print(output.replace(f"{ROOT}/", ""), flush=True)
        return False
    stamp.touch()
    return True


def main(cache: Path, names: list[str]) -> int:
    cache.mkdir(parents=True, exist_ok=True)
    tool_version = subprocess.check_output([CLANG_TIDY, "--version"])
    units = select(load_units(), {ROOT / name for name in names})
    stamps = {unit: cache / fingerprint(unit, tool_version) for unit in units}
    stale = {unit: stamp for unit, stamp in stamps.items() if not stamp.exists()}
    print(f"{len(stale)} to check, {len(units) - len(stale)} unchanged", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(check, stale.keys(), stale.values()))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
