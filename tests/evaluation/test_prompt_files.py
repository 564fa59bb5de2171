import csv
import io
import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grape_moce.evaluation.prompts import Prompt, Question, read_prompt_file
from grape_moce.evaluation.tables import write_table

TEXTS = ["a cat, on a mat", "東京の夜"]
FORMS = {
    "plain.txt": "a cat, on a mat\n東京の夜",
    "titled.TXT": "\ufeffMy prompts\r\n\r\n1. a cat, on a mat\r\n2) 東京の夜\r\n\r\n",
    "quoted.csv": 'id,prompt\n1,"a cat, on a mat"\n2,東京の夜',
    "excel.csv": "\ufeffPrompts\r\n\r\nID; Prompt ;\r\n1;a cat, on a mat;\r\n;;\r\n2;東京の夜;\r\n",
    "one-column.csv": "Prompt\na cat, on a mat\n東京の夜",
    "headless.csv": '"a cat, on a mat"\n東京の夜',
    "tabs.tsv": "caption\tid\na cat, on a mat\t1\n東京の夜\t2",
    "strings.json": json.dumps(TEXTS),
    "nested.json": json.dumps(
        {"name": "mine", "tags": [], "Prompts": [{"Text": t} for t in TEXTS]}
    ),
    "by-id.json": json.dumps(dict(enumerate(TEXTS))),
    "lines.json": "\n\n".join(json.dumps({"prompt": t, "text": "other"}) for t in TEXTS),
    "names.jsonl": json.dumps({"image_name": "a cat, on a mat_000012.png"}),
}


def read(folder, name, content, **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_prompt_file(folder / name, **options).prompts


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_prompts(tmp_path, name):
    expected = TEXTS[:1] if name == "names.jsonl" else TEXTS
    assert read(tmp_path, name, FORMS[name]) == list(map(Prompt, expected))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "a cat, on a mat\na dog", "no header"),
        ("a.csv", "id,prompt\n1,a cat, on a mat", "more cells than the header"),
        ("a.csv", 'id,prompt\n1,"a cat\n2,a dog', "quotation mark"),
        ("a.csv", "idea\na dog", "'idea' could be a header"),
        ("a.csv", "text,caption\na,b", "text or caption could be the prompt"),
        ("a.csv", "prompt,Prompt\na,b", "two columns named prompt"),
        ("a.csv", "id,prompt\n1,a\n2,", "entry 2 has no text"),
        ("a.json", '{"easy": ["a"], "hard": ["b"]}', "several lists"),
        ("a.json", '[{"idea": "a"}]', r"no prompt or .*\(idea\)"),
        ("a.jsonl", '"a"\n{"prompt": ', "not valid JSON.*line 2"),
        ("a.txt", '["a", "b"]', "looks like JSON"),
        ("a.txt", "a cat".encode("utf-16"), "not UTF-8"),
        ("a.txt", "id,prompt\n1,a cat", "looks like a table"),
        ("a.txt", "My list:\nID;Caption\nx;a cat", "looks like a table"),
        ("a.txt", "1,a cat\n2,a dog", "looks like a table"),
        ("a.txt", '"a cat,\non a mat"\na dog', "runs over several lines"),
        ("a.csv", "a poster, text, bold\na dog, big, brown", "no header"),
        ("a.json", '[{"prompt": "a", "questions": [{"q": "A cat?"}]}]', "can't be read"),
        (
            "a.json",
            '[{"prompt": "a", "questions": [{"question": "A cat?", "answer": "no"}]}]',
            "is yes",
        ),
        ("a.txt", " \n", "has 0 prompts"),
        pytest.param("a.txt", "a\n" * 100_001, "Give 1 to 100,000", id="too many"),
    ],
)
def test_an_ambiguous_file_is_named(tmp_path, name, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, name, content)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "a.txt").open("wb") as stream:
        stream.truncate(64_000_001)
    with pytest.raises(ValueError, match="limit of 64 MB"):
        read_prompt_file(tmp_path / "a.txt")


def test_column_settles_an_ambiguity(tmp_path):
    assert read(tmp_path, "a.csv", "text,Long Idea\na,b", column="long_idea") == [Prompt("b")]


def test_blank_questions_are_skipped(tmp_path):
    content = json.dumps([{"sentence": "a cat", "question": ["A cat?", " "]}])
    assert read(tmp_path, "a.json", content) == [Prompt("a cat", (Question("A cat?"),))]


@pytest.mark.parametrize(
    "questions",
    [
        [{"Question": "A cat?"}, {"text": "Red?", "answer": "Yes"}],
        {"1": "A cat?", "2": "Red?"},
        "['A cat?', 'Red?']",
        "A cat?\nRed?",
    ],
)
def test_every_form_gives_the_same_questions(tmp_path, questions):
    content = json.dumps([{"prompt": "a cat", "questions": questions}])
    assert read(tmp_path, "a.json", content) == [
        Prompt("a cat", (Question("A cat?"), Question("Red?")))
    ]


@pytest.mark.parametrize("prompt", ["a poster, text, bold", "poster, text, bold"])
@pytest.mark.parametrize(
    ("name", "form"), [("a.csv", 'prompt\n"{}"'), ("a.csv", "prompt\n{}"), ("a.txt", "{}")]
)
def test_a_prompt_that_holds_a_columns_name_is_a_prompt(tmp_path, name, form, prompt):
    assert read(tmp_path, name, form.format(prompt)) == [Prompt(prompt)]


def test_dsg_rows_are_gathered_with_parents_first(tmp_path):
    rows = ["item_id,text,proposition_id,dependency,question_natural_language"]
    rows += ['x,a red cat,1,"2, left",Red?', "x,a red cat,2,2,A cat?", "y,a dog,1,0,A dog?"]
    cat, dog = read(tmp_path, "a.csv", "\n".join(rows))
    assert cat.questions == (Question("A cat?"), Question("Red?", (1,)))
    assert dog == Prompt("a dog", (Question("A dog?"),))


@given(
    st.lists(st.text('ab ,;|"\n猫', min_size=1).map(lambda t: f"x{t}x"), min_size=1),
    st.sampled_from(",;\t"),
)
def test_what_a_csv_writer_wrote_is_read_back(tmp_path_factory, texts, separator):
    csv.writer(stream := io.StringIO(), delimiter=separator).writerows(
        [("id", "prompt"), *enumerate(texts)]
    )
    assert read(tmp_path_factory.getbasetemp(), "a.csv", stream.getvalue()) == list(
        map(Prompt, texts)
    )


@given(
    st.lists(
        st.sampled_from([*'[]{}",:\n\t; ', '"prompt"', "prompt", "null", "1", "a", '"question"'])
    ).map("".join),
    st.sampled_from(["a.txt", "a.csv", "a.json"]),
)
def test_any_file_is_read_or_refused(tmp_path_factory, content, name):
    with suppress(ValueError):
        assert all(prompt.text for prompt in read(tmp_path_factory.getbasetemp(), name, content))


def test_formulas_are_written_as_text(tmp_path):
    write_table(tmp_path / "a.csv", ["a", "b"], [["=1+1", -1], [" @x", "a-b"]])
    assert (tmp_path / "a.csv").read_text("utf-8-sig").splitlines()[1:] == [
        '"\'=1+1",-1',
        '"\' @x","a-b"',
    ]
