import shutil
from types import SimpleNamespace

import torch

from grape_moce.planners.loop.image_store import ImageStore
from helpers import Fix, fresh, seen, until


def test_a_nearly_full_disk_costs_only_the_pictures_of_earlier_runs(tmp_path, monkeypatch):
    store, pictures = ImageStore(tmp_path), torch.rand(3, 1, 8, 8, 3)
    store.begin("earlier")
    old = store.save(pictures[0])
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=10**6))
    store.begin("now")
    new = [store.save(own) for own in pictures[1:]]
    assert [own.is_intact for own in (old, *new)] == [False, True, True]


def test_a_truncated_picture_is_made_again(tmp_path):
    store, picture = ImageStore(tmp_path), torch.rand(1, 8, 8, 3)
    store.save_result("step", picture).file.write_bytes(b"torn")
    assert store.result_of("step") is None
    assert torch.equal(store.save(picture).load(), picture)


def test_a_temp_folder_that_is_emptied_mid_run_costs_only_time(server):
    fix = Fix("red circle", "a red circle, a blue square and a green star", pause=0.5)
    fix.graph.add("Inspect", value=fix.end.output("report"), nonce=(label := fresh()))
    prompt_id = server.submit(fix.graph.nodes)
    until(lambda: seen(server, fix.edits))
    (server.folder / "temp" / "grape_moce").rename(server.folder / fresh())
    server.wait(prompt_id)
    assert '"still_wrong": []' in seen(server, label)[0]
