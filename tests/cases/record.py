#!/usr/bin/env python3
"""Rewrite the answers in the case files with those of a MongoDB server, using a scratch database of its own."""

import argparse
import re
import subprocess
import uuid
from pathlib import Path
from typing import Any

import bson
import pymongo
from bson import json_util
from bson.codec_options import CodecOptions, DatetimeConversion
from bson.raw_bson import RawBSONDocument
from pymongo.database import Database
from pymongo.errors import OperationFailure

HERE = Path(__file__).resolve().parent
RAW = CodecOptions(document_class=RawBSONDocument, datetime_conversion=DatetimeConversion.DATETIME_MS)
WIDTH = 120
TARGET = "t"


class Recorder:
    """Values pass as raw BSON, which keeps every type. aggrow only converts them from and to the syntax of mongosh."""

    def __init__(self, aggrow: Path, db: Database[RawBSONDocument]) -> None:
        self.aggrow = aggrow
        self.db = db

    def convert(self, arguments: list[str], stdin: bytes = b"") -> bytes:
        return subprocess.run([self.aggrow, "run", *arguments], input=stdin, stdout=subprocess.PIPE, check=True).stdout

    def parse(self, documents: str) -> list[RawBSONDocument]:
        return bson.decode_all(self.convert([f"[{{$documents: {{$literal: {documents}}}}}]", "--format", "bson"]), RAW)

    def load(self, name: str, documents: str) -> None:
        self.db[name].delete_many({})
        for index, document in enumerate(self.parse(documents)):
            body = (b"" if "_id" in document else bson.encode({"_id": index})[4:-1]) + bytes(document.raw[4:])
            self.db[name].insert_one(RawBSONDocument((len(body) + 4).to_bytes(4, "little") + body, RAW))

    def describe(self, name: str, text: str) -> None:
        metadata: dict[str, Any] = json_util.loads(text)
        documents = [] if "viewOn" in metadata.get("options", {}) else list(self.db[name].find())
        self.db.drop_collection(name)
        self.db.command({"create": name, **metadata.get("options", {})})
        if documents:
            self.db[name].insert_many(documents)
        if metadata.get("indexes"):
            self.db.command({"createIndexes": name, "indexes": metadata["indexes"]})

    def answer(self, pipeline: str, stores: bool) -> str:
        command = f'{{aggregate: "c", pipeline: {pipeline}}}' if pipeline.startswith("[") else pipeline
        batch = "batchSize: 100000" if command.startswith("{find") else "cursor: {batchSize: 100000}"
        [whole] = self.parse(f"[{command.rstrip()[:-1]}, {batch}}}]")
        before = list(self.db[TARGET].find())
        try:
            results = self.db.command(dict(whole), codec_options=RAW)["cursor"]["firstBatch"]
            results = list(self.db[TARGET].find()) if stores else results
        except OperationFailure as failure:
            return f"=> error {failure.code}\n"
        finally:
            if stores:
                self.db[TARGET].delete_many({})
                for document in before:
                    self.db[TARGET].insert_one(document)
        raw = b"".join(bson.encode({"d": document}) for document in results)
        shown = re.sub(r"\n +|\n(?=[}\]])", " ", self.convert(["[]", "-", "--format", "shell"], raw).decode())
        documents = [line.removeprefix("{ d: ").removesuffix(" }") for line in shown.split("\n") if line]
        line = f"=> [{', '.join(documents)}]\n"
        return line if len(line) <= WIDTH else "=> [" + ",\n    ".join(documents) + "]\n"

    def record(self, text: str) -> str:
        lines = []
        for directive in re.findall(r"^(?:\S.*)?\n(?: .*\n)*", text.rstrip("\n") + "\n", re.MULTILINE):
            keyword, rest = [*directive.split(maxsplit=1), "", ""][:2]
            if keyword != "=>":
                lines.append(directive)
            if keyword == "documents":
                self.load("c", rest)
            elif keyword == "collection":
                self.load(*rest.split(maxsplit=1))
            elif keyword == "metadata":
                self.describe(*rest.split(maxsplit=1))
            elif keyword in ("run", "unordered", "stores"):
                lines.append(self.answer(rest, keyword == "stores"))
        return "".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=sorted(HERE.glob("*.txt")))
    parser.add_argument("--mongodb", metavar="URI", required=True)
    parser.add_argument("--aggrow", type=Path, default=HERE.parent.parent / "target/debug/aggrow")
    args = parser.parse_args()
    client: pymongo.MongoClient[RawBSONDocument] = pymongo.MongoClient(args.mongodb)
    engine = client.admin.command({"getParameter": 1, "internalQueryFrameworkControl": 1})
    if engine["internalQueryFrameworkControl"] != "forceClassicEngine":
        parser.error("start the server with --setParameter internalQueryFrameworkControl=forceClassicEngine")
    for path in args.files:
        db = client.get_database(f"aggrow_record_{uuid.uuid4().hex}", codec_options=RAW)
        try:
            recorded = Recorder(args.aggrow, db).record(path.read_text(encoding="utf-8"))
        finally:
            client.drop_database(db.name)
        path.write_text(recorded, encoding="utf-8")


if __name__ == "__main__":
    main()
