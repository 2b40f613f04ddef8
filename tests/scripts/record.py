#!/usr/bin/env python3
"""Rewrite the answers in scripts.js with those of mongosh. Each script runs in a scratch database of its own."""

import argparse
import os
import re
import subprocess
import uuid
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parent / "scripts.js"
ZONE = "America/Los_Angeles"
PRINT = "for (const item of [last?.toArray ? last.toArray() : last].flat()) print(EJSON.stringify(item));"


def answer(mongosh: Path, server: str, script: str) -> list[str]:
    start, _, last = script.strip().rpartition("\n\n")
    program = f"try {{\n{start}\n;const last = {last}\n{PRINT}\n}} finally {{ db.dropDatabase(); }}"
    command = [str(mongosh), "--quiet", "--norc", f"{server}/aggrow_record_{uuid.uuid4().hex}", "--eval"]
    environment = {**os.environ, "TZ": ZONE}
    done = subprocess.run([*command, f"{program}; undefined"], env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{script}\n{done.stdout}{done.stderr}")
    return [line for line in done.stdout.splitlines() if "Warning: " not in line]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mongosh", type=Path, required=True)
    parser.add_argument("--mongodb", metavar="mongodb://HOST", required=True)
    args = parser.parse_args()
    text = re.sub(r"^//=> .*\n", "", SCRIPTS.read_text(encoding="utf-8"), flags=re.MULTILINE)
    heading, *parts = re.split(r"^(?=//// )", text, flags=re.MULTILINE)
    for part in parts:
        lines = answer(args.mongosh, args.mongodb, part.split("\n", 1)[1])
        heading += part.rstrip() + "\n" + "".join(f"//=> {line}\n" for line in lines) + "\n"
    SCRIPTS.write_text(heading.rstrip() + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
