"""Pipelines on three Ray nodes."""

import json
import re
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import aggrow
import loopback
import on_ray
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from questions import QUESTIONS

# Small enough that these tests' data is shuffled.
RAY = {"engine": "ray", "partition_size": "48K"}
BY_AMOUNT = [{"$sort": {"amount": 1}}]


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with loopback.ray_cluster(nodes=3, store_bytes=150 << 20) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("race")
    subprocess.run(
        [sys.executable, "-B", Path(on_ray.__file__).with_name("data.py"), folder, "--scale=0.004"], check=True
    )
    return on_ray.cut(folder, "parquet")


def rounds(result):
    """For each round its name, its tasks and the bytes that they have sent."""
    table = result.explain(analyze=True).split("Round\n")[1].split("In the caller")[0]
    return [(name, int(tasks), int(sent)) for tasks, sent, _, name in map(str.split, table.splitlines())]


@pytest.mark.parametrize("question", QUESTIONS, ids=lambda question: question.name)
def test_each_question_of_the_benchmark_has_the_same_answer(data, question):
    expected = on_ray.answer(data, question)
    assert on_ray.answer(data, question, engine="ray") == expected
    assert on_ray.answer(data, question, **RAY) == expected


@pytest.mark.parametrize("name", ["bottom10_10k_groups", "window_moving_sum", "top10_whole_rows"])
def test_a_worker_may_be_killed(data, name):
    question = next(question for question in QUESTIONS if question.name == name)
    expected = on_ray.answer(data, question)
    with on_ray.killing_a_worker() as killed:
        for _ in range(50):
            assert on_ray.answer(data, question, **RAY) == expected
            if killed:
                break
    assert killed


def test_the_bytes_shuffled_for_grouped_heaps_do_not_grow_with_the_rows(tmp_path):
    def sent(rows, id_step):
        for number in range(16):
            places = range(number * rows, (number + 1) * rows)
            table = {
                "_id": [own * id_step for own in places],
                "store": [own % 100 for own in places],
                "amount": [own * 7919 % 10007 for own in places],
            }
            pq.write_table(pa.table(table), tmp_path / f"{number:02}.parquet")
        ((name, tasks, size),) = rounds(aggrow.aggregate(tmp_path, QUESTIONS[0].pipeline, engine="ray"))
        assert (name, tasks) == ("scan", 3)
        return size

    # Ids are packed, so their range counts: over the same range, ten times the rows send no more.
    many = sent(30_000, id_step=1)
    assert many <= sent(3_000, id_step=10) < 3 * 100 * 100
    # A range ten times as wide costs a few bits for each.
    assert many < 1.03 * sent(3_000, id_step=1) < 3 * 100 * 100


def test_many_groups_go_to_several_reducers(data):
    result = aggrow.aggregate(data / "sales", [{"$group": {"_id": "$item", "n": {"$sum": 1}}}], **RAY)
    assert [(name, tasks > 1) for name, tasks, _ in rounds(result)] == [
        (own, True) for own in "scan group partition sort".split()
    ]
    assert "Shuffled by the hash of the key" in result.explain()


def test_a_split_may_give_nothing(data):
    pipeline = [{"$match": {"_id": {"$gte": 9_000}}}, *BY_AMOUNT]
    expected = aggrow.aggregate(data / "sales", pipeline).to_list()
    assert aggrow.aggregate(data / "sales", pipeline, **RAY).to_list() == expected


def test_a_limit_stops_the_scan(data):
    ((_, tasks, _),) = rounds(aggrow.aggregate(data / "sales", [{"$limit": 3}], engine="ray", partition_size="8K"))
    assert tasks <= 2


def test_a_dataset_goes_in_and_comes_out(data):
    import ray.data

    table = pq.read_table(data / "sales")
    dataset = ray.data.from_arrow([table.slice(start, 2000) for start in range(0, len(table), 2000)])
    pipeline = [{"$lookup": {"from": "notes", "localField": "quantity", "foreignField": "_id", "as": "n"}}, *BY_AMOUNT]
    options = {"collections": {"notes": [{"_id": 3, "note": "three"}]}}
    result = aggrow.aggregate(dataset.map_batches(lambda own: own, batch_format="pyarrow"), pipeline, **RAY, **options)
    blocks = ray.get(result.to_ray().to_arrow_refs())
    assert len(blocks) > 1
    assert pa.concat_tables(blocks) == aggrow.aggregate(table, pipeline, **options).to_arrow()
    assert aggrow.aggregate(dataset, [{"$count": "n"}], **RAY).to_ray().take_all() == [{"n": len(table)}]
    assert aggrow.aggregate(dataset, [{"$match": {"_id": -1}}], **RAY).to_ray().count() == 0
    with pytest.raises(TypeError, match='engine="ray"'):
        aggrow.aggregate(dataset, [])


def test_parts_have_the_same_columns_and_the_documents_in_order(data, tmp_path):
    pipeline = [{"$set": {"odd": {"$cond": [{"$lt": ["$amount", 20]}, "low", "$amount"]}}}, *BY_AMOUNT]
    result = aggrow.aggregate(data / "sales", pipeline, **RAY)
    expected = aggrow.aggregate(data / "sales", pipeline)
    paths = result.write_parts(tmp_path / "out")
    assert paths == sorted(map(str, (tmp_path / "out").iterdir())) and len(paths) > 2
    assert len({pq.read_schema(path).to_string() for path in paths}) == 1
    assert aggrow.aggregate(tmp_path / "out", []).to_list() == expected.to_list()
    with pytest.raises(aggrow.Error, match="is not empty"):
        result.write_parts(tmp_path / "out")
    with pytest.warns(aggrow.DataWarning, match="odd"):
        assert "odd$string" in result.to_ray().columns()
    assert [Path(path).name for path in expected.write_parts(tmp_path / "one", "bson")] == ["part-00000.bson"]


def test_workers_read_and_write_s3(data, prefix):
    aggrow.aggregate(data / "sales", []).write(f"{prefix.url}/sales.bson")
    result = aggrow.aggregate(f"{prefix.url}/sales.bson", BY_AMOUNT, **RAY)
    assert len(result.write_parts(f"{prefix.url}/out")) == len(prefix.names()) - 1 > 2
    assert aggrow.aggregate(f"{prefix.url}/out", []).to_list() == aggrow.aggregate(data / "sales", BY_AMOUNT).to_list()
    prefix.put("sales.bson", prefix.get("sales.bson")[::-1])
    with pytest.raises(aggrow.Error, match="sales.bson: the object was changed"):
        result.to_list()


@pytest.mark.parametrize("pipeline", [[], BY_AMOUNT, [{"$count": "n"}]])
def test_a_corrupt_split_is_named_and_leaves_no_output(prefix, tmp_path, pipeline):
    for number in range(6):
        text = "".join(json.dumps({"_id": own, "amount": own % 9}) + "\n" for own in range(3000))
        prefix.put(f"in/{number}.jsonl", text.replace("2500", "25oo" if number == 4 else "2500").encode())
    result = aggrow.aggregate(f"{prefix.url}/in", pipeline, **RAY)
    for target in (str(tmp_path), prefix.url):
        for write, name in ((result.write, "out.json"), (result.write_parts, "out")):
            with pytest.raises(aggrow.Error, match=re.escape(f"{prefix.url}/in/4.jsonl, line 2501")):
                write(f"{target}/{name}")
    assert list(tmp_path.iterdir()) == [] and len(prefix.names()) == 6


def test_options_reach_the_workers(tmp_path, capfd):
    for number in range(3):
        (tmp_path / f"{number}.json").write_text('{"name": "a"}\n{bad\n{"name": "A"}\n')
    options = {"collation": {"locale": "en", "strength": 2}, "let": {"n": 2}, "skip_bad_rows": True, "progress": True}
    with pytest.warns(aggrow.DataWarning, match="skipped 3 bad rows"):
        result = aggrow.aggregate(tmp_path, "[{$group: {_id: '$name', n: {$sum: '$$n'}}}]", **RAY, **options)
        assert result.to_list() == [{"_id": "a", "n": 12}]
    assert "aggrow: scan" in capfd.readouterr().err


def test_a_time_limit_ends_the_tasks(data):
    endless = [{"$set": {"n": {"$range": [0, 500_000]}}}, {"$unwind": "$n"}, {"$sortByCount": {"$toString": "$n"}}]
    with pytest.raises(aggrow.Error, match="time limit"):
        aggrow.aggregate(data / "sales", endless, engine="ray", timeout=1).to_list()
    assert aggrow.aggregate(data / "sales", [{"$count": "n"}], engine="ray", timeout=60).to_list() == [{"n": 20_000}]


@pytest.mark.parametrize("use", ["to_list", "to_ray"])
def test_a_time_limit_ends_the_tasks_that_wait_for_a_cpu(data, monkeypatch, use):
    import ray
    from aggrow._ray.cancelling import Tickets
    from aggrow._ray.run import Run
    from ray.experimental.internal_kv import _internal_kv_get

    @ray.remote(num_cpus=1)
    class Occupant:
        pass

    started = []
    start = Run.start

    def noted(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    tickets = []
    issue = Tickets.issue

    def issued(run):
        tickets.append(issue(run))
        return tickets[-1]

    monkeypatch.setattr(Run, "start", noted)
    monkeypatch.setattr(Tickets, "issue", issued)
    occupants = [Occupant.remote() for _ in range(3)]
    try:
        ray.get([own.__ray_ready__.remote() for own in occupants])
        began = time.monotonic()
        with pytest.raises(aggrow.Error, match="time limit"):
            getattr(aggrow.aggregate(data / "sales", BY_AMOUNT, **RAY, timeout=0.5), use)()
        assert started and time.monotonic() - began < 4
        for report, *_ in started:
            with pytest.raises(ray.exceptions.TaskCancelledError):
                ray.get(report, timeout=1)
        assert tickets and [own for own in tickets if _internal_kv_get(own.own_key)] == []
    finally:
        for own in occupants:
            ray.kill(own)


def test_a_task_that_starts_as_its_run_closes_leaves_no_claim(monkeypatch):
    from aggrow._ray.cancelling import Ticket, Tickets
    from ray.experimental.internal_kv import _internal_kv_get

    tickets = Tickets()
    claim = Ticket.claim

    def late(ticket, state):
        tickets.cancel()
        tickets.release()
        return claim(ticket, state)

    monkeypatch.setattr(Ticket, "claim", late)
    ticket = tickets.issue()
    with pytest.raises(aggrow.Error, match="cancelled"):
        ticket.start()
    assert _internal_kv_get(ticket.own_key) is None


def test_a_time_limit_may_pass_while_tasks_start_and_finish(data):
    codes = set()
    for timeout in (step / 500 for step in range(1, 30)):
        try:
            aggrow.aggregate(data / "sales", BY_AMOUNT, engine="ray", partition_size="2K", timeout=timeout).to_list()
        except aggrow.Error as error:
            codes.add(error.code)
    assert codes == {50}
    assert aggrow.aggregate(data / "sales", [{"$count": "n"}], **RAY).to_list() == [{"n": 20_000}]


def test_tasks_may_finish_while_they_are_cancelled(data):
    for _ in range(200):
        assert len(aggrow.aggregate(data / "sales", [{"$limit": 3}], **RAY).to_list()) == 3


def test_what_cannot_run_on_ray_says_so(data):
    for source, options, text in [
        ([{"a": 1}], RAY, "since it is no file"),
        (data / "sales", {"engine": "spark"}, "engine is"),
        (data / "sales", {"engine": "ray", "partition_size": "large"}, "partition_size is"),
        (data / "sales", {"engine": "ray", "threads": 2}, "fits on no node"),
    ]:
        with pytest.raises(aggrow.Error, match=text):
            aggrow.aggregate(source, [], **options).to_list()
    assert aggrow.aggregate(None, "db.aggregate([{$documents: [{a: 1}]}])", **RAY).to_list() == [{"a": 1}]


def test_a_packed_time_series(cluster, tmp_path):
    stored = Path(__file__).parents[2] / "tests/series"
    with tarfile.open(tmp_path / "dump.tgz", "w:gz") as pack:
        pack.add(stored / "buckets.bson", "shop/system.buckets.readings.bson")
        (tmp_path / "notes").write_text('{"options": {"timeseries": {"timeField": "at"}}, "indexes": []}')
        pack.add(tmp_path / "notes", "shop/readings.metadata.json")
    pipeline = [{"$sortByCount": "$_id"}, {"$sort": {"_id": 1}}]
    expected = aggrow.aggregate(stored / "measurements.bson", pipeline).to_list()
    assert aggrow.open(tmp_path / "dump.tgz").readings.aggregate(pipeline, engine="ray").to_list() == expected
