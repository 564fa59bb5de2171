"""A row of to-mend.csv stays with its picture, whatever is done to the folder."""

import json
import shutil
from dataclasses import dataclass
from itertools import count
from random import Random

import pytest
from PIL import Image

from grape_moce.evaluation.originals import read_folder
from grape_moce.evaluation.shortlist import Shortlist
from grape_moce.evaluation.store import open_store
from grape_moce.evaluation.tables import read_table

NAMES = "a.png", "A.png", "b.png", "c.png", "-d.png"


@dataclass
class Picture:
    prompt: str
    correction: str = ""
    is_struck: bool = False


class Artist:
    """Works on a folder and its table, and knows what each picture should get."""

    def __init__(self, folder, seed=0):
        self.folder, self.output, self.rng = folder / "in", folder / "out", Random(seed)
        self.folder.mkdir()
        self.output.mkdir()
        self.table, self.pictures, self.numbers = self.output / "to-mend.csv", {}, count(1)

    def dry_run(self):
        """Returns the prompt of each picture that would be mended."""
        folder = read_folder(self.folder, self.output)
        self.shortlist = shortlist = Shortlist(self.output, folder)
        self.amended = folder.as_amended(shortlist.prompts, shortlist.struck)
        prompts = {task.original.name: task.prompt.text for task in self.amended.tasks}
        shortlist.add({name: self.pictures[name].prompt for name in prompts})
        return prompts

    def _paint(self, name):
        Image.new("RGB", (4, 4), next(self.numbers)).save(self.folder / name)

    def _any(self):
        return self.rng.choice(sorted(self.pictures))

    def edit_rows(self, changes):
        """`changes` has cells by picture. A row is known by its fault, which is the first prompt."""
        cells = {self.pictures[name].prompt: some for name, some in changes.items()}
        rows = [row | cells.get(row["fault"], {}) for row in read_table(self.table, ["file"])]
        lines = [";".join(row.values()) for row in self.rng.sample(rows, len(rows))]
        self.table.write_text("\n".join(["file;mend;faults;prompt", *lines]))

    def move(self, old, new):
        (self.folder / new).parent.mkdir(exist_ok=True)
        (self.folder / old).rename(self.folder / new)
        (self.folder / f"{old}.txt").rename(self.folder / f"{new}.txt")
        self.pictures[new] = self.pictures.pop(old)

    def add(self, name=None):
        self._paint(name := name or self.rng.choice(NAMES))
        self.pictures[name] = Picture(f"{next(self.numbers)} ducks")
        (self.folder / f"{name}.txt").write_text(self.pictures[name].prompt)

    def rename(self):
        if free := sorted({*NAMES} - {*self.pictures}):
            self.move(self._any(), self.rng.choice(free))

    def retouch(self):
        self._paint(self._any())

    def move_away(self):
        if len(self.pictures) > 1:
            del self.pictures[name := self._any()]
            (self.folder / name).unlink()

    def strike(self):
        picture = self.pictures[name := self._any()]
        picture.is_struck = self.rng.random() < 0.6
        self.edit_rows({name: {"mend": "no" if picture.is_struck else "yes"}})

    def correct(self):
        picture = self.pictures[name := self._any()]
        picture.correction = f"{next(self.numbers)} geese"
        self.edit_rows({name: {"prompt": picture.correction}})


@pytest.mark.parametrize("seed", range(10))
def test_each_picture_gets_what_was_typed_for_it_and_for_no_other(tmp_path, seed):
    artist = Artist(tmp_path, seed)
    acts = "add rename retouch move_away strike correct".split()
    for act in ["add", *artist.rng.choices(acts, k=40)]:
        getattr(artist, act)()
        assert artist.dry_run() == {
            name: picture.correction or picture.prompt
            for name, picture in artist.pictures.items()
            if not picture.is_struck
        }, act


@pytest.fixture
def artist(tmp_path):
    (artist := Artist(tmp_path)).add("a.png")
    artist.dry_run()
    return artist


def test_a_new_picture_with_a_struck_ones_name_gets_a_row_of_its_own(artist):
    artist.table.write_text("file,mend\na.png,no\n")
    (artist.folder / "a.png").rename(artist.folder / "keeper.png")
    artist.add("a.png")
    shortlist = Shortlist(artist.output, read_folder(artist.folder, artist.output))
    assert (shortlist.struck, shortlist.namesakes) == (["keeper.png"], ["a.png"])
    assert (list(artist.dry_run()), artist.amended.skipped) == (["a.png"], {})
    assert [row["file"] for row in read_table(artist.table, ["file"])] == ["a.png", "a.png (2)"]


def test_a_typed_row_gives_a_picture_its_only_prompt_and_follows_it(artist):
    artist.add("b.png")
    (artist.folder / "b.png.txt").unlink()
    assert (list(artist.dry_run()), list(artist.amended.skipped)) == (["a.png"], ["b.png"])
    artist.table.write_text("file,prompt\nb.png,a swan\n")
    assert (artist.dry_run(), artist.amended.skipped) == ({"b.png": "a swan"}, {})
    (artist.folder / "b.png").rename(artist.folder / "c.png")
    artist.pictures["c.png"] = artist.pictures["b.png"]
    assert artist.dry_run() == {"c.png": "a swan"}


def test_a_prompt_file_that_changes_wins_over_a_row_that_did_not(artist):
    (artist.folder / "a.png.txt").write_text("a swan")
    assert artist.dry_run() == artist.dry_run() == {"a.png": "a swan"}


@pytest.mark.parametrize("second", ["a.png,no,a duck", "a.png,yes,a swan"])
def test_two_rows_that_disagree_are_refused(artist, second):
    artist.table.write_text(f"file,mend,prompt\na.png,yes,a duck\n{second}\n")
    with pytest.raises(ValueError, match=r"rows for a\.png that disagree"):
        artist.dry_run()


@pytest.mark.parametrize("prompt", ["2 ducks", "a swan"])
def test_file_cells_that_are_brought_up_to_date_are_obeyed(artist, prompt):
    artist.move("a.png", "keeper.png")
    artist.add("a.png")
    (artist.folder / "a.png.txt").write_text(prompt)
    artist.dry_run()
    artist.edit_rows(
        {"keeper.png": {"file": "keeper.png", "mend": "no"}, "a.png": {"file": "a.png"}}
    )
    assert artist.dry_run() == artist.dry_run() == {"a.png": prompt}


@pytest.mark.parametrize("are_cells_swapped", [False, True])
def test_two_pictures_that_swap_names_keep_their_rows(artist, are_cells_swapped):
    artist.add("b.png")
    artist.dry_run()
    artist.edit_rows({"a.png": {"mend": "no"}, "b.png": {"prompt": "a swan"}})
    for old, new in ("ac", "ba", "cb"):
        artist.move(f"{old}.png", f"{new}.png")
    if are_cells_swapped:
        artist.edit_rows({name: {"file": name} for name in artist.pictures})
    assert artist.dry_run() == artist.dry_run() == {"a.png": "a swan"}


def test_identical_pictures_keep_their_own_rows_in_another_folder(artist):
    artist.add("b.png")
    for suffix in ("png", "png.txt"):
        shutil.copy(artist.folder / f"a.{suffix}", artist.folder / f"b.{suffix}")
    artist.dry_run()
    artist.edit_rows({"a.png": {"mend": "no"}})
    artist.move("a.png", "s/a.png"), artist.move("b.png", "s/b.png")
    assert list(artist.dry_run()) == ["s/b.png"]


def test_a_struck_picture_that_comes_back_is_still_struck(artist, tmp_path):
    artist.edit_rows({"a.png": {"mend": "no"}})
    shutil.copy(artist.folder / "a.png", tmp_path / "old.png")
    artist.retouch()
    artist.dry_run()
    shutil.copy(tmp_path / "old.png", artist.folder)
    assert (artist.dry_run(), artist.shortlist.struck) == ({}, ["a.png", "old.png"])


def test_no_typed_strike_is_passed_over_in_silence(artist):
    artist.table.write_text("file,mend?\na.png,no\n")
    with pytest.raises(ValueError, match="no column named mend"):
        artist.dry_run()
    artist.move("a.png", "b.png")
    artist.table.write_text("file,mend\na.png,yes\nb.png,no\n")
    with pytest.raises(ValueError, match=r"a\.png and b\.png are for one picture"):
        artist.dry_run()
    artist.table.write_text("file,mend\nb.png,no\nx.png,no\n")
    assert (artist.dry_run(), artist.shortlist.strays) == ({}, ["x.png"])


def test_one_picture_without_a_prompt_is_not_taken_for_another(artist):
    (artist.folder / "a.png.txt").unlink()
    assert list(artist.dry_run()) == ["a.png"]
    artist.retouch()
    assert (artist.dry_run(), list(artist.amended.skipped)) == ({}, ["a.png"])


def test_deleting_the_table_forgets_its_rows(artist):
    artist.table.unlink()
    Shortlist(artist.output, read_folder(artist.folder, artist.output)).save()
    artist.table.write_text("file,mend\n")
    assert list(artist.dry_run()) == ["a.png"]


def test_the_first_format_keeps_its_strikes_and_freezes_no_prompt(artist):
    artist.add("b.png")
    (artist.output / ".to-mend.json").unlink()
    with open_store(artist.output / "dry-run/0", {}) as store:
        store.add({"key": "k-0", "number": 1, "seed": 0, "name": "b.png", "prompt": "a duck"}, {})
    (artist.output / "dry-run/listed.json").write_text(json.dumps(["a.png", "b.png"]))
    artist.table.write_text("file,mend,faults,prompt\nb.png,yes,,a duck\n")
    assert artist.dry_run() == {"b.png": artist.pictures["b.png"].prompt}
    artist.move("a.png", "c.png")
    assert (list(artist.dry_run()), artist.shortlist.struck) == (["b.png"], ["c.png"])


def test_a_record_with_only_a_name_keeps_its_strike(artist):
    artist.edit_rows({"a.png": {"mend": "no"}})
    (artist.output / ".to-mend.json").write_text(json.dumps([["a.png", "", None]]))
    assert artist.dry_run() == {}
