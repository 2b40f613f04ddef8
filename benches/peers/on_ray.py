"""Time each question on three Ray nodes beside one process, on the same cores, and check that the bytes agree.

    on_ray.py DIR [--format parquet|jsonl|bson] [--partition-size SIZE] [--only REGEX] [--runs 5] [--kill]

DIR is what data.py wrote. Each collection is first cut into 16 files. With --kill nothing is timed: each question runs
while a worker is killed.
"""

import argparse
import os
import re
import signal
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import loopback

FILES = 16
COLLECTIONS = ["sales", "customers", "movies", "movies_mixed", "events"]


def cut(folder: Path, form: str) -> Path:
    """A folder with a folder of files for each collection."""
    import aggrow
    import pyarrow.parquet as pq

    for name in COLLECTIONS:
        whole = folder / f"{name}.{form}"
        target = folder / "cut" / form / name
        if (target / f"{FILES - 1}.{form}").exists():
            continue
        target.mkdir(parents=True, exist_ok=True)
        table = pq.read_table(whole) if form == "parquet" and whole.exists() and name != "movies_mixed" else None
        whole = whole.with_suffix(".bson") if form == "parquet" else whole
        size = -(-aggrow.aggregate(whole, [{"$count": "n"}]).to_list()[0]["n"] // FILES)
        for number in range(FILES):
            path = target / f"{number:02}.{form}"
            if table is not None:
                pq.write_table(table.slice(number * size, size), path, row_group_size=122_880)
            else:
                aggrow.aggregate(whole, [{"$skip": number * size}, {"$limit": size}]).write(path)
    return folder / "cut" / form


def answer(folder: Path, question: Any, **options: Any) -> list[bytes]:
    import aggrow
    from bson.codec_options import CodecOptions
    from bson.raw_bson import RawBSONDocument

    options |= {"collections": {"customers": folder / "customers"}, "codec_options": CodecOptions(RawBSONDocument)}
    documents: Any = aggrow.aggregate(folder / question.collection, question.pipeline, **options)
    return [bytes(document.raw) for document in documents]


@contextmanager
def killing_a_worker() -> Iterator[list[int]]:
    """Kills one of this process's Ray workers as soon as it is in a task. The list then has its id."""
    import psutil

    killed: list[int] = []
    is_over = threading.Event()

    def watch() -> None:
        while not killed and not is_over.is_set():
            workers = psutil.Process().children(recursive=True)
            for worker in workers * 50:
                try:
                    if not killed and Path(f"/proc/{worker.pid}/cmdline").read_bytes().startswith(b"ray::aggrow"):
                        os.kill(worker.pid, signal.SIGKILL)
                        killed.append(worker.pid)
                except OSError:
                    pass

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield killed
    finally:
        is_over.set()
        watcher.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--format", choices=["parquet", "jsonl", "bson"], default="parquet")
    parser.add_argument("--partition-size")
    parser.add_argument("--only", default="", help="questions whose name matches")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--kill", action="store_true")
    args = parser.parse_args()
    loopback.isolate()
    from questions import QUESTIONS

    folder = cut(args.folder, args.format)
    wrong = []
    engines: list[dict[str, Any]] = [{}, {"engine": "ray", "partition_size": args.partition_size, "progress": False}]
    with loopback.ray_cluster(nodes=3, store_bytes=1 << 30):
        print(f"{'ms, ' + args.format:26}{'local':>8}{'Ray':>8}   ratio")
        for question in (question for question in QUESTIONS if re.search(args.only, question.name)):
            expected = answer(folder, question)
            answers = [answer(folder, question, **engines[1])]
            if args.kill:
                with killing_a_worker() as killed:
                    while not killed:
                        answers.append(answer(folder, question, **engines[1]))
                line = "a worker was killed"
            else:
                seconds: list[list[float]] = [[], []]
                for options, own in list(zip(engines, seconds, strict=True)) * args.runs:
                    start = time.perf_counter()
                    answers.append(answer(folder, question, **options))
                    own.append(time.perf_counter() - start)
                local, on_ray = map(statistics.median, seconds)
                line = f"{local * 1e3:8.0f}{on_ray * 1e3:8.0f}{on_ray / local:8.2f}"
            wrong += [question.name] if any(own != expected for own in answers) else []
            print(f"{question.name:26}{line}{'   DIFFERENT' if question.name in wrong else ''}", flush=True)
    raise SystemExit(bool(wrong))


if __name__ == "__main__":
    main()
