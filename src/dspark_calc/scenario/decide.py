"""What the user wants from a drafter, and what they can spend on one besides money."""

from dspark_calc.scenario.fields import choice, flag, whole
from dspark_calc.scenario.section import Section
from dspark_calc.scenario.training import MAX_SAMPLES

_GOALS = {"speed": "Faster answers", "cost": "Lower cost"}


class DecideInputs(Section, prefix="decide"):
    goal: str = choice("speed", "Goal", "What the options are ranked by.", _GOALS, group="Goal")
    samples_available: int | None = whole(
        None, "Conversations you have", "Blank is no limit: public data will do.", low=0, high=MAX_SAMPLES, group="Goal"
    )
    own_answers: bool = flag(
        False,
        "This model wrote their answers",
        "Otherwise it must write them again, which the bill then includes.",
        group="Goal",
        when=lambda scenario: scenario.decide.samples_available,
    )
