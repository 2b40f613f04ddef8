"""Zip and tar files, xz and bzip2, and joins across the databases of a dump."""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile

import aggrow
import bson
import pytest
from command import documents, failure, output
from serving import connect, serve


def metadata(**options):
    return json.dumps({"options": options, "indexes": []}).encode()


DUMP = {
    "shop/orders.bson": bson.encode({"_id": 1, "by": 7}),
    "shop/orders.metadata.json": metadata(),
    "crm/people.bson.gz": gzip.compress(bson.encode({"_id": 7, "name": "Ann"}) + bson.encode({"_id": 8})),
    "crm/people.metadata.json.gz": gzip.compress(metadata()),
    "crm/named.metadata.json": metadata(viewOn="people", pipeline=[{"$match": {"name": {"$exists": True}}}]),
}
LITTER = {"__MACOSX/._a.json": b"\0\5\x16\7", ".DS_Store": b"\0\0\0\1Bud1", "README.md": b"# Data"}


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as pack:
        for name, data in files.items():
            pack.writestr(name, data)
    return content.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as pack:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            pack.addfile(member, io.BytesIO(data))
    return content.getvalue()


PACKERS = {
    "zip": zipped,
    "tar": tarred,
    "tgz": lambda files: gzip.compress(tarred(files)),
    "tar.xz": lambda files: lzma.compress(tarred(files)),
    "tar.bz2": lambda files: bz2.compress(tarred(files)),
}


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


@pytest.fixture(params=PACKERS)
def pack(request, tmp_path):
    return lambda files: saved(tmp_path / f"data.{request.param}", PACKERS[request.param](files))


@pytest.mark.parametrize("prefix", ["", "./backups/monday/dump/"])
def test_a_pack_is_a_dump(pack, prefix):
    path = pack({prefix + name: data for name, data in DUMP.items()} | LITTER)
    assert documents("db.orders.aggregate([])", path) == [{"_id": 1, "by": 7}]
    assert list(aggrow.open(path, "crm").named.find()) == [{"_id": 7, "name": "Ann"}]
    assert list(path.parent.iterdir()) == [path]


def test_a_pack_is_a_folder_or_one_file(pack):
    path = pack({"sales/year=2025/a.json": b'{"n": 1}', "sales/year=2026/b.csv": b"n,m\n2,3\n"} | LITTER)
    assert documents("[]", path) == [{"n": 1, "year": 2025}, {"n": 2, "m": 3, "year": 2026}]
    assert documents("[]", path / "sales/*/b.csv") == [{"n": 2, "m": 3, "year": 2026}]
    path = pack({"export/a.json": b'{"n": 1}', "export/b.json": b'{"n": 2}'} | LITTER)
    assert documents("db.b.aggregate([])", "--db", path) == [{"n": 2}]
    assert "it has 2 files" in failure("run", "[]", "-", input=path.read_bytes())
    assert documents("[]", "-", input=pack({"a.json": b'{"n": 1}'} | LITTER).read_bytes()) == [{"n": 1}]


def test_a_pack_beside_its_files_counts_once(pack, tmp_path):
    pack({"a.json": b'{"n": 1}', "b.json": b'{"n": 2}'})
    saved(tmp_path / "a.json", b'{"n": 1}')
    assert documents("[]", tmp_path) == [{"n": 1}, {"n": 2}]
    saved(tmp_path / "data/b.json", b'{"n": 3}')
    assert "their contents differ" in failure("run", "[]", tmp_path)


def test_bad_packs_name_the_member_and_the_cause(pack, tmp_path):
    assert "leads out of it" in failure("run", "[]", pack({"../a.json": b"{}"}))
    assert "/in/b.json, line 2" in failure("run", "[]", pack({"a.json": b"{}", "in/b.json": b"{}\n{]"}))
    path = pack({f"{number}.json": b'{"n": %d}' % number for number in range(40)})
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 // 1024 * 1024 or 200])
    assert "incomplete" in failure("run", "[]", path, "-o", tmp_path / "out.json")
    assert list(tmp_path.iterdir()) == [path]


def test_a_changed_byte_of_a_zip_is_noticed(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as stored:
        stored.writestr("a.json", '{"n": 1234}')
    path.write_bytes(path.read_bytes().replace(b"1234", b"1235"))
    assert "a.zip/a.json: cannot unpack its zip data" in failure("run", "[]", path)


def test_a_link_in_a_pack_is_not_followed(tmp_path):
    link = tarfile.TarInfo("a.json")
    link.type = tarfile.SYMTYPE
    link.linkname = str(saved(tmp_path / "private.json", b'{"n": 1}'))
    with tarfile.open(path := tmp_path / "a.tar", "w") as links:
        links.addfile(link)
    assert "a.tar/a.json: it is a link" in failure("run", "[]", path)


@pytest.mark.parametrize(("ending", "compress"), [("xz", lzma.compress), ("bz2", bz2.compress)])
def test_compressed_files(tmp_path, ending, compress):
    joined = compress(b"n,m\n1,2\n") + compress(b"3,4\n")
    path = saved(tmp_path / f"a.csv.{ending}", joined)
    assert documents("db.a.aggregate([])", "--db", tmp_path) == [{"n": 1, "m": 2}, {"n": 3, "m": 4}]
    assert "is cut off" in failure("run", "[]", saved(path, joined[:-5]))


def test_the_limits_hold_after_decompression(tmp_path):
    wide = lzma.compress(b'{"n": 1}\n' * 20_000, filters=[{"id": lzma.FILTER_LZMA2, "dict_size": 1 << 28, "mf": 3}])
    assert "window" in failure("run", "[]", saved(tmp_path / "a.json.xz", wide), "--memory-limit", "64M")
    bomb = saved(tmp_path / "b.zip", zipped({"b.json": b'{"a": "' + b"x" * 80_000_000}))
    assert "memory limit" in failure("run", "[]", bomb, "--memory-limit", "64M")
    packed = saved(tmp_path / "c.tgz", PACKERS["tgz"]({"c.json": b"{}"}))
    assert "absent" in failure("run", "[]", packed, "--temp-dir", tmp_path / "absent")


def test_a_packed_dump_is_served_and_converted(tmp_path):
    path = saved(tmp_path / "dump.tgz", PACKERS["tgz"](DUMP))
    output("convert", path, tmp_path / "parquet")
    for served in [path, tmp_path / "parquet"]:
        with serve(served) as server, connect(server) as client:
            assert client.list_database_names() == ["crm", "shop"]
            assert list(client.crm.named.find()) == [{"_id": 7, "name": "Ann"}]


def test_converting_a_pack_leaves_nothing_out_and_its_views_follow_their_ids(tmp_path):
    path = saved(tmp_path / "a.zip", zipped(DUMP | {"extra/a.csv": b"n,m\n1,2\n", "old/shop/b.bson": b""}))
    assert "a.zip/old/shop/b.bson" in failure("convert", path, tmp_path / "parquet")
    key = bson.ObjectId()
    view = metadata(viewOn="c", pipeline=[{"$match": {"_id": {"$oid": str(key)}}}])
    saved(path, zipped({"c.bson": bson.encode({"_id": key}), "v.metadata.json": view}))
    output("convert", path, tmp_path / "parquet", "--ids-as-text")
    assert documents("db.v.aggregate([])", tmp_path / "parquet") == [{"_id": str(key)}]


def test_a_stored_collation_may_be_of_any_version(tmp_path):
    caseless = metadata(collation={"locale": "en", "strength": 2, "version": "75.1"})
    path = saved(tmp_path / "a.zip", zipped({"c.bson": bson.encode({"s": "A"}), "c.metadata.json": caseless}))
    assert documents("[{$match: {s: 'a'}}]", path) == [{"s": "A"}]


def test_joins_reach_another_database_of_the_dump(tmp_path):
    path = saved(tmp_path / "dump.zip", zipped(DUMP))
    join = "{$lookup: {from: {db: 'crm', coll: 'named'}, localField: 'by', foreignField: '_id', as: 'by'}}"
    joined = {"_id": 1, "by": [{"_id": 7, "name": "Ann"}]}
    # Inside a stage on another database, a plain name is of that database.
    union = "{$unionWith: {db: 'crm', coll: 'named', pipeline: [{$unionWith: 'people'}, {$count: 'n'}]}}"
    pipeline = f"db.orders.aggregate([{join}, {union}, {{$unionWith: 'orders'}}])"
    assert documents(pipeline, path) == [joined, {"n": 3}, {"_id": 1, "by": 7}]
    script = f"db.getSiblingDB('crm').people.insertOne({{_id: 9, name: 'Bo'}}); db.orders.aggregate([{union}])"
    assert documents(script, path, "--database", "shop")[-1] == {"n": 5}
    assert 'no database "erp", only [crm, shop]' in failure("run", pipeline.replace("crm", "erp"), path)
    assert "only its own database" in failure("run", pipeline, path, "--strict")


def test_a_pack_in_s3(prefix):
    assert documents("db.orders.aggregate([])", prefix.put("dump.zip", zipped(DUMP))) == [{"_id": 1, "by": 7}]
    output("convert", f"{prefix.url}/dump.zip", f"{prefix.url}/parquet/")
    assert documents("db.named.aggregate([])", "--db", f"{prefix.url}/parquet") == [{"_id": 7, "name": "Ann"}]
