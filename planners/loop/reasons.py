"""The reasons for which a run stops, where more than one module needs to know them."""

APPLIED = "every step of the plan was applied"
REGENERATED = "the image was regenerated"
NO_STEPS = "the plan has no steps"
BUDGET_SPENT = "the budget is spent"
WAITING = "nothing is mended until you tick it in the panel"
AS_ASKED = "it was done as you asked"
STOPPED = "you stopped it"
