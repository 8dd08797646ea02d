"""Times the simulator, with every checker on, over our own work and other people's."""

import argparse
import re
import shutil
import statistics
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import oclgrind
from measuring import measure, median
from parts import BUILD, HERE, PARTS, ROOT


def build(tree, *targets):
    subprocess.run([tree / "scripts/install", "tests"], check=True)
    subprocess.run([tree / "scripts/build", "product", "-DLOCKSTEP_TESTS=ON"], check=True)
    subprocess.run(["cmake", "--build", tree / "build", "--target", *targets], check=True)


def build_commit(commit):
    """Gives its tree, with our `save_cases` added."""
    name = subprocess.check_output(["git", "-C", ROOT, "rev-parse", commit], text=True).strip()
    tree = BUILD / "commits" / name
    if not tree.exists():
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, tree], check=True)
        subprocess.run(["git", "-C", tree, "checkout", "--quiet", name], check=True)
    shutil.copytree(HERE / "save_cases", tree / "tests/speed/save_cases", dirs_exist_ok=True)
    build(tree, "save_cases")
    return tree


def run(part, tree, scratch, scale=1):
    cost = measure([tree / "build/bin/lockstep", *part.arguments(scratch, scale)])
    timed = re.search(r"^timed: (\S+)", cost.output, re.MULTILINE)
    return replace(cost, seconds=float(timed[1])) if part.module else cost


def digest_of(cost):
    return re.findall(r"^PASS .*, digest (\w+)$", cost.output, re.MULTILINE)


def time_part(part, other, scratch, options):
    """Prints a line, and gives the ratio to the other commit if there is one."""
    trees = [ROOT, other] if other and part.is_in_every_release else [ROOT]
    # They take turns, since a shared machine changes its pace.
    rounds = [[run(part, tree, scratch) for tree in trees] for _ in range(options.repeats)]
    ours, *theirs = map(median, zip(*rounds, strict=True))
    line = f"{part.name:20} {ours.seconds:7.2f} s {ours.peak_mib:6.0f} MiB"
    ratio = theirs[0].seconds / ours.seconds if theirs else None
    if theirs:
        if digest_of(ours) != digest_of(theirs[0]):
            raise SystemExit(f"{part.name}: the two commits give different digests")
        line += f"   {options.against}: {theirs[0].seconds:7.2f} s, {ratio:.2f} times as long"
    if options.tenfold:
        large = run(part, ROOT, scratch, 10)
        time, memory = large.seconds / ours.seconds, large.peak_mib / ours.peak_mib
        line += f"   tenfold: {time:.1f} times the time, {memory:.1f} times the memory"
    print(line, flush=True)
    return ratio


def main():
    names = [part.name for part in PARTS]
    parser = argparse.ArgumentParser(prog="./run benchmark", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join([*names, "oclgrind"]))
    parser.add_argument("--against", metavar="COMMIT", help="build it, and time it side by side")
    parser.add_argument("--tenfold", action="store_true", help="also do ten times the work")
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="default: 3")
    options = parser.parse_args()
    if unknown := set(options.parts) - {*names, "oclgrind"}:
        parser.error(f"there is no part {min(unknown)}")
    chosen = [part for part in PARTS if part.name in (options.parts or names)]

    build(ROOT, "attention_loop", "tiny_launches", "save_cases")
    if variants := [part.variant for part in chosen if part.variant]:
        subprocess.run([ROOT / "scripts/variants", *variants], check=True)
    other = options.against and build_commit(options.against)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (scratch / "cases").mkdir()
        subprocess.run([(other or ROOT) / "build/bin/save_cases", scratch / "cases"], check=True)
        ratios = []
        for part in chosen:
            if part.missing_module():
                print(f"{part.name:20} not run: `python3` has no {part.module}")
            elif ratio := time_part(part, other, scratch, options):
                ratios.append(ratio)
    if ratios:
        print(f"geometric mean: {statistics.geometric_mean(ratios):.2f} times as fast")
    if "oclgrind" in options.parts:
        subprocess.run([ROOT / "scripts/install", "oclgrind"], check=True)
        oclgrind.compare(BUILD)


if __name__ == "__main__":
    main()
