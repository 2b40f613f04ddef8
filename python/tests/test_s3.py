"""Inputs and outputs in S3."""

import gzip
import io
import itertools
import json
import os
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import aggrow
import bson
import pyarrow as pa
import pyarrow.parquet as pq
import pymongo
import pytest

AGGROW = os.environ.get("AGGROW_BINARY") or Path(sys.executable).with_name("aggrow")
DOCUMENTS = [{"_id": number, "store": number % 7, "text": f"t{number:x}" * 9} for number in range(30_000)]
TOP = [{"$sort": {"store": -1, "_id": 1}}, {"$limit": 5}]


def lines(documents):
    return "".join(json.dumps(document) + "\n" for document in documents).encode()


def parquet(table, **options):
    out = io.BytesIO()
    pq.write_table(table, out, **options)
    return out.getvalue()


def read(source, pipeline=(), **options):
    return aggrow.aggregate(source, list(pipeline), **options).to_list()


def failure(work):
    with pytest.raises(aggrow.Error) as caught:
        work()
    return caught.value.code, str(caught.value)


@pytest.mark.parametrize("ending", ["jsonl", "jsonl.gz", "bson", "bson.zst", "csv", "parquet", "arrow"])
def test_every_format_is_written_and_read(prefix, tmp_path, ending):
    url = f"{prefix.url}/a b+é%41.{ending}"
    path = tmp_path / f"a.{ending}"
    for target in (url, path):
        aggrow.aggregate(DOCUMENTS, []).write(target)
    assert prefix.get(f"a b+é%41.{ending}") == path.read_bytes()
    assert read(url) == read(path)
    assert read(url, TOP) == read(path, TOP)


def test_folders_and_globs_are_read_as_on_disk(prefix, tmp_path):
    names = ["a.json", "a/b.json", "a-b.json", "y=1/m=x/0.json", "y=2/m=x/0.json", "_tmp/0.json", ".0.json", "a.txt"]
    for number, name in enumerate(names):
        prefix.put(f"d/{name}", lines([{"_id": number}]))
        (tmp_path / "d" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "d" / name).write_bytes(lines([{"_id": number}]))
    prefix.put("d2/other.json", b"{}")
    prefix.files.create_dir(f"{prefix.path}/d/y=3")
    for path in ["d", "d/", "d/a*.json", "d/y=*", "d/y=*/", "d/*/*/0.json", "d/y=[2-9]/**/*.json", "d/a/?.json"]:
        assert read(f"{prefix.url}/{path}") == read(f"{tmp_path}/{path}") != [], path


def test_a_listing_has_many_pages(prefix, proxy):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: prefix.put(f"{number:04}.json", lines([{"_id": number}])), range(1010)))
    assert read(prefix.url) == [{"_id": number} for number in range(1010)]
    assert any("continuation-token" in request for request in proxy.requests)


def test_a_dump_is_a_database_with_its_metadata(prefix):
    folding = {"options": {"collation": {"locale": "en", "strength": 2}}}
    url = prefix.put("dump/shop/names.bson", bson.encode({"_id": 1, "name": "Ada"}))
    prefix.put("dump/shop/names.metadata.json.gz", gzip.compress(json.dumps(folding).encode()))
    query = [{"$match": {"name": "ADA"}}]
    database = aggrow.open(f"{prefix.url}/dump", out_dir=f"{prefix.url}/out")
    assert database.list_collection_names() == ["names"]
    assert database.names.aggregate(query).to_list() == read(url, query) == [{"_id": 1, "name": "Ada"}]
    for number in (2, 3):
        database.names.aggregate([{"$set": {"_id": number}}, {"$merge": "more"}])
    assert [document["_id"] for document in bson.decode_all(prefix.get("out/more.bson"))] == [2, 3]


@pytest.mark.parametrize(
    "pipeline",
    [
        [{"$group": {"_id": None, "sum": {"$sum": "$c3"}}}],
        [{"$match": {"_id": {"$gte": 50_000, "$lt": 50_010}}}],
        [{"$match": {"c1": {"$in": [-1, -2]}}}],
        [{"$sort": {"_id": -1}}, {"$limit": 3}],
    ],
    ids=["columns", "row groups", "filter first", "top-k"],
)
def test_a_selective_query_fetches_under_a_quarter_of_a_parquet_file(prefix, proxy, pipeline):
    rng = random.Random(1)
    columns = {f"c{number}": [rng.getrandbits(40) for _ in range(100_000)] for number in range(8)}
    table = pa.table({"_id": range(100_000), **columns})
    content = parquet(table, row_group_size=10_000)
    assert read(prefix.put("a.parquet", content), pipeline) == read(table, pipeline)
    assert 0 < sum(proxy.sizes) < len(content) / 4


def test_ranges_travel_at_the_same_time_and_once(prefix, proxy):
    content = lines(DOCUMENTS) * 16
    under_way = set()
    most = []

    def slowly(request):
        under_way.add(threading.get_ident())
        time.sleep(0.03)
        most.append(len(under_way))
        under_way.discard(threading.get_ident())

    url = prefix.put("a.jsonl", content)
    proxy.before = slowly
    assert read(url, [{"$count": "n"}], threads=1) == [{"n": 16 * len(DOCUMENTS)}]
    assert max(most) > 2
    assert sum(proxy.sizes) < 1.05 * len(content)


def test_failed_requests_are_tried_again(prefix, proxy):
    seen = set()

    def fail_at_first(request):
        own = (request.command, request.path, request.headers.get("Range"))
        return None if own in seen else seen.add(own) or 503

    prefix.put("in/a.jsonl", lines(DOCUMENTS))
    proxy.before = fail_at_first
    aggrow.aggregate(f"{prefix.url}/in", []).write(f"{prefix.url}/out.bson")
    assert bson.decode_all(prefix.get("out.bson")) == DOCUMENTS


@pytest.mark.parametrize("ending", ["jsonl", "jsonl.gz", "parquet"])
def test_an_object_that_changes_is_an_error(prefix, proxy, ending):
    def content(seed):
        rng = random.Random(seed)
        documents = [{"text": rng.randbytes(20).hex()} for _ in range(60_000)]
        encode = {"jsonl": lines, "jsonl.gz": lambda all: gzip.compress(lines(all), 1)}.get(ending)
        return encode(documents) if encode else parquet(pa.Table.from_pylist(documents))

    url = prefix.put(f"a.{ending}", content(1))
    gets = itertools.count()
    other = content(2)
    lock = threading.Lock()

    def replace(request):
        with lock:
            if request.command == "GET" and next(gets) == 1:
                prefix.put(f"a.{ending}", other)

    proxy.before = replace
    code, text = failure(lambda: aggrow.aggregate(url, []).write(f"{prefix.url}/out.json"))
    assert (code, url in text, "was changed" in text) == (39, True, True), text
    assert prefix.names() == [f"a.{ending}"]


def test_a_large_result_is_uploaded_in_parts_and_appears_whole_or_not_at_all(prefix, proxy, tmp_path):
    documents = [{"_id": number, "text": "x" * 100_000} for number in range(200)]
    url = f"{prefix.url}/out.bson"
    aggrow.aggregate(documents, []).write(url)
    assert sum("partNumber" in request for request in proxy.requests) == 3
    (tmp_path / "cut.bson").write_bytes(prefix.get("out.bson")[:-1])
    assert failure(lambda: aggrow.aggregate(tmp_path / "cut.bson", []).write(url))[0] == 22
    assert proxy.requests[-1].startswith("DELETE") and "uploadId" in proxy.requests[-1]
    assert bson.decode_all(prefix.get("out.bson")) == documents
    assert "is an input" in failure(lambda: aggrow.aggregate(prefix.url, []).write(url))[1]


def test_errors_name_the_object_and_the_cause(prefix, monkeypatch):
    url = prefix.put("a.json", b"{}")
    bad = prefix.put("bad.parquet", b"PAR1\0 and no more")
    for path, code, cause in [
        ("s3://absent/a.json", 29, "there is no such bucket"),
        (f"{prefix.url}/b.json", 29, "there is no such object"),
        (f"{prefix.url}/*.csv", 29, "there is no file"),
        ("s3://bucket@127.0.0.1/a.json", 2, "is not the name of a bucket"),
        ("s3://bucket/../a.json", 2, "a key has no part"),
        (bad, 9, "invalid or incomplete Parquet"),
    ]:
        found, text = failure(lambda path=path: read(path))
        assert (found, text.startswith(path), cause in text) == (code, True, True), text
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    for work in (lambda: read(url), lambda: aggrow.aggregate([{}], []).write(url)):
        text = failure(work)[1]
        assert f"{url}: S3 has refused the keys (SignatureDoesNotMatch" in text
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "there are no keys" in failure(lambda: read(url))[1]


def test_a_profile_is_read_again_after_its_keys_were_refused(prefix, monkeypatch, tmp_path):
    url = prefix.put("a.json", b"{}")
    file = tmp_path / ".aws/credentials"
    key = os.environ["AWS_ACCESS_KEY_ID"]
    secret = os.environ["AWS_SECRET_ACCESS_KEY"]
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_PROFILE", "work")
    file.parent.mkdir()
    file.write_text(f"[work]\naws_access_key_id = {key}\naws_secret_access_key = stale\n")
    assert "refused the keys" in failure(lambda: read(url))[1]
    file.write_text(f"[work]\naws_access_key_id = {key}\naws_secret_access_key = {secret}\n")
    assert read(url) == [{}]


def test_the_command_reads_and_writes(prefix):
    url = prefix.put("a.jsonl", lines(DOCUMENTS))
    subprocess.run([AGGROW, "convert", url, f"{prefix.url}/db/a.parquet"], check=True)
    printed = subprocess.check_output([AGGROW, "run", "db.a.aggregate([{$count: 'n'}])", "--db", f"{prefix.url}/db"])
    assert json.loads(printed) == {"n": len(DOCUMENTS)}


def test_a_folder_is_served(prefix):
    prefix.put("shop/orders.jsonl", lines(DOCUMENTS))
    command = [AGGROW, "serve", "--db", f"{prefix.url}/shop", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            with pymongo.MongoClient(server.stdout.readline().strip()) as client:
                assert client.shop.list_collection_names() == ["orders"]
                assert list(client.shop.orders.aggregate(TOP)) == read(DOCUMENTS, TOP)
        finally:
            server.terminate()
