import shutil
from random import Random
from types import SimpleNamespace

import pytest
import torch

from grape_moce.common.pixels.boxes import Box
from grape_moce.common.pixels.layers import Picture, digest_of
from grape_moce.common.pixels.pictures import to_pil
from grape_moce.common.pixels.windows import Window
from grape_moce.planners.loop.image_store import ImageStore
from helpers import Fix, fresh, seen, until


def pictures(count, side=4):
    return list(map(Picture.of, torch.rand(count, 1, side, side, 3)))


def test_the_store_keeps_to_its_limit_but_spares_the_last_two_runs(tmp_path):
    store, given = ImageStore(tmp_path, limit=2 * 4 * 48), pictures(5)
    store.begin("first")
    kept = [store.save_result(number, given[number]) for number in range(4)]
    assert all(own.load().equal(given[number].load()) for number, own in enumerate(kept))
    store.begin("second")
    assert store.result_of(0) == kept[0]
    assert all(store.find(own.digest) for own in kept)  # The second may yet ask for them.
    store.begin("third")
    store.save(Picture.of(given[4].load().half()))
    assert [store.result_of(number) for number in range(4)] == [kept[0], None, None, None]
    assert len(list(tmp_path.iterdir())) == 2


def test_a_nearly_full_disk_costs_only_the_pictures_of_earlier_runs(tmp_path, monkeypatch):
    store, given = ImageStore(tmp_path), pictures(3)
    store.begin("earlier")
    store.save(given[0])
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=10**6))
    store.begin("now")
    for own in given[1:]:
        store.save(own)
    assert [bool(store.find(own.digest)) for own in given] == [False, True, True]


def test_a_truncated_picture_is_made_again(tmp_path):
    store, (picture,) = ImageStore(tmp_path), pictures(1)
    store.save_result("step", picture)
    (tmp_path / picture.digest).write_bytes(b"torn")
    assert store.result_of("step") is None
    assert store.save(picture).load().equal(picture.load())


@pytest.mark.parametrize("seed", range(3))
def test_layers_give_the_pixels_and_the_view_that_whole_pictures_do(tmp_path, seed):
    rng, store = Random(seed), ImageStore(tmp_path)
    whole = torch.rand(1, rng.randint(900, 1500), rng.randint(1000, 2100), 3)
    picture = first = store.save(Picture.of(whole.clone()))
    depths = []
    for _ in range(9):
        corners = [(rng.uniform(-0.05, 0.95), rng.uniform(-0.05, 0.95)) for _ in range(2)]
        boxes, canvas = [Box(x, y, x + 0.1, y + 0.1) for x, y in corners], picture.load()
        for box in boxes:
            Window(whole, box).pixels.copy_(Window(canvas, box).pixels.uniform_())
        picture.view()
        picture = store.save(picture.changed_to(canvas, boxes))
        assert picture.load().equal(whole)
        assert picture.view().tobytes() == to_pil(whole)[0].tobytes()
        assert picture.changed_to(whole, boxes) is picture
        depths.append(len(list(picture.stack)))
    assert depths[0] == 3
    assert 1 in depths, "a deep stack is made whole again"
    assert digest_of(first.load()) == first.digest, "what was drawn on a copy stayed off the file"


def test_a_repair_keeps_the_picture_under_it_and_is_lost_with_it(tmp_path):
    store, (original,), box = ImageStore(tmp_path, limit=0), pictures(1, 600), Box(0, 0, 0.1, 0.1)
    original = store.save(original)
    Window(canvas := original.load(), box).pixels.zero_()
    store.save_result("step", original.changed_to(canvas, [box]))
    for run in "abc":
        store.begin(run)
        assert store.result_of("step").load().equal(canvas)
    (tmp_path / original.digest).unlink()
    assert store.result_of("step") is None


def test_a_temp_folder_that_is_emptied_mid_run_costs_only_time(server):
    fix = Fix("red circle", "a red circle, a blue square and a green star", pause=0.5)
    fix.graph.add("Inspect", value=fix.end.output("report"), nonce=(label := fresh()))
    prompt_id = server.submit(fix.graph.nodes)
    until(lambda: seen(server, fix.edits))
    (server.folder / "temp" / "grape_moce").rename(server.folder / fresh())
    server.wait(prompt_id)
    assert '"still_wrong": []' in seen(server, label)[0]
