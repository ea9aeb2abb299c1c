"""An invented table of loans, split by row, with a column that is filled in after a default."""

import math
import random
from collections.abc import Iterator

_CUSTOMERS = 700


def loans() -> Iterator[dict[str, object]]:
    rng = random.Random(0)
    for number in range(1, _CUSTOMERS + 1):
        age, income = rng.randint(21, 70), round(rng.lognormvariate(10.6, 0.4), -1)
        # No feature holds this, so a model can learn it only by recognising the customer.
        recklessness = rng.gauss(0, 2.5)
        for _ in range(rng.randint(2, 7)):
            amount = round(rng.lognormvariate(9, 0.6), -1)
            risk = -1.5 + 1.6 * math.log(5 * amount / income) - (age - 45) / 25 + recklessness
            defaulted = rng.random() < 1 / (1 + math.exp(-risk))
            is_chased = rng.random() < (0.75 if defaulted else 0.05)
            yield {
                "customer": f"C{number:03}",
                "age": age,
                "income": int(income),
                "amount": int(amount),
                "term_months": rng.choice([12, 24, 36, 60]),
                "recoveries": round(amount * rng.uniform(0.02, 0.3)) if is_chased else 0,
                "defaulted": int(defaulted),
                "split": "test" if rng.random() < 0.25 else "train",
            }
