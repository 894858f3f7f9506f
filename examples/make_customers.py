"""Write two tables of generated telecom customers: customers.csv to train on, new_customers.csv to score."""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

# Each level's share of the customers, and its effect on the log-odds of leaving.
CATEGORIES = {
    "contract": {"monthly": (0.55, 0.9), "one year": (0.25, -0.3), "two years": (0.2, -1.2)},
    "internet": {"fibre": (0.45, 0.3), "dsl": (0.35, 0.0), "mobile only": (0.2, -0.3)},
    "payment": {"card": (0.4, -0.1), "direct debit": (0.4, -0.3), "invoice": (0.2, 0.4)},
    "region": {"north": (0.3, 0.0), "south": (0.3, 0.1), "east": (0.25, 0.0), "west": (0.15, -0.1)},
}


def customers(ids: np.ndarray, random: np.random.Generator) -> pa.Table:
    rows, categories, risk = len(ids), {}, np.zeros(len(ids))
    for name, levels in CATEGORIES.items():
        shares, effects = np.array(list(levels.values())).T
        drawn = random.choice(len(levels), rows, p=shares)
        categories[name] = np.array(list(levels))[drawn]
        risk += effects[drawn]
    days = random.gamma(1.6, 600, rows).astype(int)
    age = random.normal(44, 14, rows).clip(18, 90).astype(int)
    data_gb = random.lognormal(3, 0.7, rows).round(1)
    charge = (random.gamma(9, 4, rows) + 25 * (categories["internet"] == "fibre") + 0.2 * data_gb).round(2)
    calls = random.poisson(random.gamma(1.5, 0.8, rows))
    satisfaction = (random.normal(7.5, 1.6, rows) - 0.5 * calls).round().clip(1, 10)
    risk += 0.3 * calls - 0.3 * satisfaction - 0.0006 * days - 0.1
    risk += 0.002 * (age.clip(max=75) - 48) ** 2  # a curve: the young and the old leave most
    risk += 0.035 * (charge - 50) * (categories["contract"] == "monthly")  # a pair: only the free can react

    def with_gaps(values: np.ndarray, share: float) -> pa.Array:
        return pa.array(values, mask=random.random(rows) < share)

    columns = {
        "customer_id": [f"C{number:07d}" for number in ids],
        "signed_up": np.datetime64("2025-01-01") - days,
        "age": with_gaps(age, 0.04),
        **categories,
        "payment": with_gaps(categories["payment"], 0.02),
        "paperless": random.random(rows) < 0.6,
        "monthly_charge": charge,
        "data_gb": data_gb,
        "support_calls": calls,
        "satisfaction": with_gaps(satisfaction, 0.15),
        "next_year_spend": (40 + 11.5 * charge + 0.8 * data_gb + random.normal(0, 90, rows)).clip(0).round(2),
        "churned": np.where(risk + random.logistic(size=rows) > 0, "yes", "no"),
    }
    return pa.table(columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=200_000, help="to train on; a tenth as many are new")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    random, ids = np.random.default_rng(0), np.arange(options.rows + options.rows // 10)
    for name, own in ("customers.csv", ids[: options.rows]), ("new_customers.csv", ids[options.rows :]):
        csv.write_csv(customers(own, random), options.folder / name)
        print(f"Wrote {len(own):,} rows to {options.folder / name}")


if __name__ == "__main__":
    main()
