"""Write generated loans: loans.csv, whose outcomes are known, and applications.csv to score."""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

# Each level's share of the loans, and its effect on the log-odds of default.
CATEGORIES = {
    "home": {"mortgage": (0.45, -0.2), "rent": (0.4, 0.3), "own": (0.15, -0.3)},
    "purpose": {"consolidation": (0.5, 0.1), "car": (0.25, -0.3), "home": (0.15, -0.1), "trade": (0.1, 0.6)},
    "channel": {"branch": (0.3, 0.0), "online": (0.45, 0.0), "broker": (0.25, 0.0)},
}
BROKERS_SLIP = np.datetime64("2025-04-01")  # from then on, their loans go bad far more often


def loans(ids: np.ndarray, first_day: str, days: int, random: np.random.Generator) -> pa.Table:
    rows, categories, risk = len(ids), {}, np.zeros(len(ids))
    for name, levels in CATEGORIES.items():
        shares, effects = np.array(list(levels.values())).T
        drawn = random.choice(len(levels), rows, p=shares)
        categories[name] = np.array(list(levels))[drawn]
        risk += effects[drawn]
    issued = np.datetime64(first_day) + np.sort(random.integers(days, size=rows))
    income = random.lognormal(10.8, 0.5, rows).round(-2)
    debt_to_income = random.gamma(4, 0.06, rows).round(3)
    utilisation = random.beta(1.5, 2, rows).round(2)
    late_payments = random.poisson(0.2 + utilisation / 2)
    years_employed = random.exponential(6, rows).round()
    risk += 2.5 * debt_to_income + 2 * utilisation**2 + 0.45 * late_payments - 0.8 * np.log(income / 50_000)
    risk += 1.5 * ((categories["channel"] == "broker") & (issued >= BROKERS_SLIP))
    risk -= 4.5 + 0.1 * years_employed.clip(max=8)
    columns = {
        "loan_id": [f"L{number:07d}" for number in ids],
        "issued": issued,
        **categories,
        "income": income,
        "debt_to_income": debt_to_income,
        "utilisation": utilisation,
        "late_payments": late_payments,
        "years_employed": pa.array(years_employed, mask=random.random(rows) < 0.06),
        "defaulted": (risk + random.logistic(size=rows) > 0).astype(int),
    }
    return pa.table(columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=60_000, help="of loans; a twentieth as many apply")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    random, ids = np.random.default_rng(0), np.arange(options.rows + options.rows // 20)
    tables = {
        "loans.csv": loans(ids[: options.rows], "2024-10-01", 243, random),
        "applications.csv": loans(ids[options.rows :], "2025-06-01", 30, random).drop_columns("defaulted"),
    }
    for name, table in tables.items():
        csv.write_csv(table, options.folder / name)
        print(f"Wrote {table.num_rows:,} rows to {options.folder / name}")


if __name__ == "__main__":
    main()
