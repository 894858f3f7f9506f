"""The session's time zone, by which Spark reads and shows a DataFrame's timestamps."""

from typing import Any

import pyarrow as pa

from lrcore.columns.zones import SESSION_ZONE

# Those of java.time.ZoneId.SHORT_IDS, which no other system knows.
_JAVA_NAMES = {
    "ACT": "Australia/Darwin", "AET": "Australia/Sydney", "AGT": "America/Argentina/Buenos_Aires",
    "ART": "Africa/Cairo", "AST": "America/Anchorage", "BET": "America/Sao_Paulo", "BST": "Asia/Dhaka",
    "CAT": "Africa/Harare", "CNT": "America/St_Johns", "CST": "America/Chicago", "CTT": "Asia/Shanghai",
    "EAT": "Africa/Addis_Ababa", "ECT": "Europe/Paris", "IET": "America/Indiana/Indianapolis",
    "IST": "Asia/Kolkata", "JST": "Asia/Tokyo", "MIT": "Pacific/Apia", "NET": "Asia/Yerevan",
    "NST": "Pacific/Auckland", "PLT": "Asia/Karachi", "PNT": "America/Phoenix", "PRT": "America/Puerto_Rico",
    "PST": "America/Los_Angeles", "SST": "Pacific/Guadalcanal", "VST": "Asia/Ho_Chi_Minh",
}  # fmt: skip


def with_session_zone(schema: pa.Schema, spark: Any) -> pa.Schema:
    places = [place for place, kind in enumerate(schema.types) if pa.types.is_timestamp(kind) and kind.tz]
    if places:
        setting = spark.conf.get("spark.sql.session.timeZone")
        zone = _JAVA_NAMES.get(setting, setting)
        for place in places:
            schema = schema.set(place, schema.field(place).with_metadata({SESSION_ZONE: zone}))
        schema = schema.with_metadata({SESSION_ZONE: zone})
    return schema
