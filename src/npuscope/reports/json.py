"""A result as JSON, and the schema of a profile's."""

import json

from npuscope.profile import Profile, Record
from npuscope.reports.text import printable_json


def result_json(result: Record) -> str:
    return printable_json(result.model_dump_json(indent=2)) + "\n"


def profile_schema() -> str:
    draft = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(draft | Profile.model_json_schema(mode="serialization"), indent=2) + "\n"
