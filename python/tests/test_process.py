import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import aggrow
import pyarrow as pa
import pytest

# It would take hours.
ENDLESS = """[{$documents: [{a: {$range: [0, 1000000]}}]}, {$unwind: '$a'},
    {$group: {_id: null, n: {$sum: {$size: {$range: [0, '$a']}}}}}]"""


def count(n):
    return next(aggrow.aggregate([{}] * n, [{"$count": "n"}]))["n"]


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
def test_ctrl_c_interrupts_a_query_that_has_released_the_gil():
    # A shell starts a background job with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    result = aggrow.aggregate(None, ENDLESS, timeout=600)
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        result.to_arrow()
    assert count(3) == 3


@pytest.mark.parametrize("option", [{"timeout": 0.05}, {"maxTimeMS": 50}])
def test_a_timeout_has_its_code(option):
    with pytest.raises(aggrow.Error) as caught:
        list(aggrow.aggregate(None, ENDLESS, **option))
    assert caught.value.code == 50


def test_many_threads_ask_at_once():
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(count, range(1, 100))) == list(range(1, 100))


def test_a_producer_may_run_queries_of_its_own():
    schema = pa.schema({"n": pa.int64()})
    batches = (pa.record_batch([[count(n)]], schema) for n in range(1, 11))
    total = [{"$group": {"_id": None, "n": {"$sum": "$n"}}}]
    assert next(aggrow.aggregate(pa.RecordBatchReader.from_batches(schema, batches), total))["n"] == 55


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_forked_process_starts_threads_of_its_own():
    assert count(1) == 1
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(count, [2]).get(timeout=120) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_what_a_forked_process_inherits_fails_there_and_goes_on_in_its_parent():
    db = aggrow.open({"c": [{"n": 1}] * 300_000}, threads=1)
    cursor = db.c.find()
    loop = iter(aggrow.aggregate([{"n": 1}] * 300_000, [], threads=1))
    streams = [pa.RecordBatchReader.from_stream(db.c.find(schema=schema)) for schema in (None, {"n": int})]
    for started in [cursor, loop]:
        next(started)
    streams[1].read_next_batch()

    def go_on():
        for rest in [cursor.next, lambda: list(loop), *(stream.read_all for stream in streams)]:
            with pytest.raises((aggrow.Error, OSError, pa.ArrowException), match="forked"):
                rest()
        assert db.c.count_documents({}) == 300_000

    child = multiprocessing.get_context("fork").Process(target=go_on)
    child.start()
    child.join(120)
    child.kill()
    assert (child.exitcode, len(list(cursor))) == (0, 299_999)


def test_the_wheel_has_the_command():
    command = [Path(sys.executable).with_name("aggrow"), "run"]
    done = subprocess.run([*command, "[{$count: 'n'}]", "-"], input=b"{}", capture_output=True)
    assert (done.returncode, done.stdout) == (0, b'{"n":1}\n')
    assert subprocess.run([*command, "[{$limt: 1}]", "-"], input=b"", capture_output=True).returncode == 1


def test_the_program_may_end_while_a_producer_is_read_ahead():
    program = """if True:
        import itertools, time, aggrow, pyarrow as pa
        batch = pa.record_batch({"n": [1]})
        batches = (time.sleep(0.01) or batch for _ in itertools.count())
        for document in aggrow.aggregate(pa.RecordBatchReader.from_batches(batch.schema, batches), []):
            break
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
