"""Witnesses that say what a test tells them to."""


def row(count):
    return [(n / 10, 0.4, n / 10 + 0.08, 0.6) for n in range(count)]


class Asked:
    """Gives the answer of the first key that the question holds."""

    def __init__(self, answers, grade=""):
        self.answers, self.grade, self.sizes = answers, grade, []

    def answer(self, image, questions, job):
        self.sizes.append(image.size)
        return [
            {next(a for key, a in self.answers.items() if key in q.text): 1.0} for q in questions
        ]


class Boxed:
    def __init__(self, boxes):
        self.boxes = boxes

    def locate(self, image, subjects, job):
        return self.boxes
